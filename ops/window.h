#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

// The arguments that convolutions and pools share.
namespace sluice::nn {

/// Window sizes, strides or dilations: one number for both axes of an image, `{height, width}`, or
/// TensorFlow's `{1, height, width, 1}`.
struct Sizes {
  Sizes(int64_t both) : values{both} {}
  Sizes(std::initializer_list<int64_t> list) : values(list) {}
  Sizes(std::vector<int64_t> list) : values(std::move(list)) {}

  /// As `{1, height, width, 1}`. `what` names the argument in an error.
  std::vector<int64_t> nhwc(const char* what) const;

  std::vector<int64_t> values;
};

/// `"SAME"`, `"VALID"`, or the zeros before and after each axis, as in
/// `{{0, 0}, {top, bottom}, {left, right}, {0, 0}}`.
struct Padding {
  Padding(const char* name) : kind(name) {}
  Padding(std::string name) : kind(std::move(name)) {}
  Padding(std::initializer_list<std::array<int64_t, 2>> pairs) : kind("EXPLICIT") {
    for (const auto& pair : pairs) amounts.insert(amounts.end(), pair.begin(), pair.end());
  }

  std::string kind;
  std::vector<int64_t> amounts;
};

}  // namespace sluice::nn
