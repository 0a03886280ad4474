#include "sluice/ops/convolution/geometry.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include "sluice/core/errors.h"
#include "sluice/core/memory.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/window.h"

namespace sluice {
namespace {

using kernels::Window;
using kernels::WindowAxis;

// Far past any real model, and low enough that no position overflows.
constexpr int64_t kMaxStep = int64_t{1} << 24;

using WindowNumbers = std::array<int64_t, sizeof(Window) / sizeof(int64_t)>;

std::vector<int64_t> spatial_sizes(const Attrs& attrs, std::string_view name, bool optional) {
  std::vector<int64_t> sizes = four_sizes(attrs, name, optional);
  if (sizes[0] != 1 || sizes[3] != 1) {
    fail<errors::UnimplementedError>(name, " must be 1 along the batch and the channels, but are ",
                                     Array(sizes));
  }
  return sizes;
}

// The zeros before and after each of the four axes, unless the padding is "SAME".
std::vector<int64_t> fixed_padding(const Attrs& attrs) {
  const auto& kind = attrs.get<std::string>("padding");
  if (kind == "SAME") return {};
  if (kind == "VALID") return std::vector<int64_t>(8, 0);
  require(kind == "EXPLICIT", "padding must be 'SAME' or 'VALID', but is '", kind, "'");
  auto amounts = attrs.get<std::vector<int64_t>>("explicit_paddings", {});
  const bool is_valid =
      amounts.size() == 8 &&
      std::ranges::all_of(amounts, [](int64_t n) { return n >= 0 && n <= kMaxStep; }) &&
      amounts[0] + amounts[1] + amounts[6] + amounts[7] == 0;
  if (!is_valid) {
    fail("explicit paddings must be four pairs of sizes from 0 to ", kMaxStep,
         ", with zeros for the batch and the channels, but are ", Array(amounts));
  }
  return amounts;
}

}  // namespace

std::vector<int64_t> nn::Sizes::nhwc(const char* what) const {
  if (values.size() == 4) return values;
  if (values.size() != 1 && values.size() != 2) {
    fail(what, " must have 1, 2 or 4 numbers, but is ", Array(values));
  }
  return {1, values.front(), values.back(), 1};
}

std::vector<int64_t> four_sizes(const Attrs& attrs, std::string_view name, bool optional) {
  if (optional && !attrs.contains(name)) return {1, 1, 1, 1};
  const auto& sizes = attrs.get<std::vector<int64_t>>(name);
  if (sizes.size() != 4 ||
      !std::ranges::all_of(sizes, [](int64_t n) { return n >= 1 && n <= kMaxStep; })) {
    fail(name, " must be four numbers from 1 to ", kMaxStep, ", but is ", Array(sizes));
  }
  return sizes;
}

Window window_over(const Shape& images, int64_t rows, int64_t columns, const Attrs& attrs) {
  require_nhwc(attrs);
  const std::vector<int64_t> strides = spatial_sizes(attrs, "strides", false);
  const std::vector<int64_t> dilations = spatial_sizes(attrs, "dilations", true);
  const std::vector<int64_t> padding = fixed_padding(attrs);

  const auto along = [&](int index, int64_t taps) {
    require(taps != 0 && taps <= kMaxStep, "a window must be from 1 to ", kMaxStep,
            " along each side, but is ", Shape{rows, columns});
    WindowAxis axis{.input = images[index],
                    .output = None,
                    .size = taps,
                    .stride = strides[index],
                    .dilation = dilations[index]};
    if (axis.input == None) return axis;
    require(axis.input <= static_cast<int64_t>(kMaxTensorBytes),
            "the input is too large: ", images);
    if (padding.empty()) {
      axis.output = ceil_div(axis.input, axis.stride);
      axis.padding =
          std::max<int64_t>(axis.position(axis.output - 1, taps - 1) + 1 - axis.input, 0) / 2;
    } else if (taps != None) {
      const int64_t padded = axis.input + padding[2 * index] + padding[2 * index + 1];
      require(padded >= axis.extent() || axis.input == 0, "a window that spans ", axis.extent(),
              " doesn't fit along axis ", index, " of the input, whose shape is ", images);
      axis.output = padded < axis.extent() ? 0 : (padded - axis.extent()) / axis.stride + 1;
      axis.padding = padding[2 * index];
    }
    return axis;
  };
  return {along(1, rows), along(2, columns)};
}

Shape merge_gradient(const Shape& gradient, const Shape& result) {
  require(gradient.is_compatible_with(result), "the incoming gradient has shape ", gradient,
          ", but the other inputs and the attributes imply ", result);
  return gradient.merge_with(result);
}

Attr window_attr(std::string_view name, const Window& window) {
  const auto numbers = std::bit_cast<WindowNumbers>(window);
  return {name, std::vector(numbers.begin(), numbers.end())};
}

Window window_in(const Attrs& attrs, std::string_view name) {
  WindowNumbers numbers{};
  std::ranges::copy(attrs.get<std::vector<int64_t>>(name), numbers.begin());
  return std::bit_cast<Window>(numbers);
}

}  // namespace sluice
