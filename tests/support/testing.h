#pragma once

// Catch2, and the checks that tests share.

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "sluice/core/errors.h"
#include "sluice/graph/input.h"

namespace tf = sluice;

// Each test case starts with an empty default graph.
namespace sluice::testing {

/// Initialises the graph's variables in a new session and runs `tensor`.
Array evaluate(const Tensor& tensor, const FeedDict& feeds = {});

/// Checks that the shapes are equal, and the values to within `tolerance` of the expected value
/// plus `tolerance`. NaN matches NaN. The dtypes may differ.
void check_close(const Array& actual, const Array& expected, double tolerance = 1e-5);
/// Evaluates `actual` with and without the planner's rewrites, and checks both.
void check_close(const Tensor& actual, const Array& expected, double tolerance = 1e-5);

using Function = std::function<Tensor(const std::vector<Tensor>&)>;

/// Checks `gradients` of `function` against central differences at `points`, which are fed to
/// placeholders of unknown sizes. Give float64 points that stay clear of kinks.
void check_gradient(const Function& function, const std::vector<Array>& points,
                    double tolerance = 1e-6);

/// Checks that `action` throws an `OpError` whose message has every one of `words`.
void check_error(const std::function<void()>& action, const std::vector<std::string>& words);

/// Uniform in [low, high), and the same on every run for a given seed.
Array random_array(DType dtype, const Shape& shape, int seed = 0, double low = -1, double high = 1);

/// Runs `test` once on each instruction set that this machine has.
void on_each_instruction_set(const std::function<void()>& test);

/// A new folder that is deleted with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace sluice::testing
