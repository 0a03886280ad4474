#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include "sluice/core/kernels/activation.h"
#include "sluice/core/kernels/window.h"

// Convolutions of [batch, rows, columns, channels] images, for float or double. No size is zero.
// docs/kernels/convolution.md explains the methods.
namespace sluice::kernels {

struct ConvolutionShape {
  /// The convolution that gives this one's gradient with respect to its input.
  ConvolutionShape transposed() const {
    return {batch, window.transposed(), out_channels, in_channels, !filter_is_transposed};
  }
  int64_t filter_size() const { return window.taps() * in_channels * out_channels; }
  /// Counts padding, but not the gaps of a transposed stride.
  double multiply_adds() const {
    return static_cast<double>(batch * window.output_pixels()) * filter_size() /
           (window.rows.spacing * window.columns.spacing);
  }

  int64_t batch = 0;
  Window window;
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  /// The filter is [taps, in, out], or else [taps in reverse, out, in].
  bool filter_is_transposed = false;
};

/// A convolution, and the steps around it that are done while its images are in the cache.
struct ConvolutionSpec {
  ConvolutionShape shape;
  Activation activation{};
  /// A max-pool of the result, after the bias and activation.
  std::optional<Window> pool{};
  /// The gradient that comes in is still pooled by this window, and has its winners with it.
  /// It is a transposed convolution's input, or a filter gradient's second operand.
  /// Such a convolution has no bias, activation or pool.
  std::optional<Window> unpool{};
  /// Whether the filter is packed once for many runs.
  bool keeps_filter = false;
};

/// The same computation on the same memory, described so that more methods suit it: a single row
/// stands upright, and columns that the filter spans whole count as channels.
ConvolutionSpec simplest_form(ConvolutionSpec spec);

/// How a convolution is computed.
struct Recipe {
  enum Method {
    /// A vector holds output channels.
    kDirect,
    /// A vector holds one number from each of several examples. For few channels.
    kInterleaved,
    /// Winograd's minimal filtering, which trades multiplies for transforms.
    kWinograd,
    /// A gradient that visits only the winners of the pool that `unpool` names.
    kWinners,
  };

  Method method = kDirect;
  /// Output channels are computed this many at a time.
  int64_t panel = 0;
  /// The side of a Winograd tile's input.
  int64_t points = 0;
  /// The examples in a vector.
  int64_t group = 1;
  /// For the direct method: whether the filter is read too seldom to be worth packing.
  bool spares_packing = false;
  /// An estimate of the time, in vector multiply-adds.
  double cost = 0;
};

/// The recipes that can compute a convolution or its filter's gradient, fastest first. The order
/// comes from counting operations, never from timing, so results are the same in every run.
template <class T>
std::vector<Recipe> convolution_recipes(const ConvolutionSpec& spec, int threads);
template <class T>
std::vector<Recipe> filter_gradient_recipes(const ConvolutionSpec& spec, int threads);

/// What copying `elements` to another layout costs, in the unit of `Recipe::cost`.
double copying_cost(int64_t elements);

/// The floats in a vector of the instruction set in use.
int64_t float_lanes();

/// A filter in the layout that a recipe reads.
template <class T>
struct FilterPacking {
  /// In elements. Zero if the filter serves as it is.
  int64_t size = 0;
  std::function<void(const T* filter, T* packed, Workers&)> run{};
};
template <class T>
FilterPacking<T> plan_filter_packing(const ConvolutionShape& shape, const Recipe& recipe);

template <class T>
struct ConvolutionOperands {
  const T* input = nullptr;

  const T* filter = nullptr;
  /// May be null.
  const T* bias = nullptr;
  /// With `unpool`.
  const T* input_winners = nullptr;
  T* output = nullptr;
  /// With `pool`, and only if they are wanted.
  T* output_winners = nullptr;
};

template <class T>
struct FilterGradientOperands {
  const T* input = nullptr;
  /// That of the convolution's result.
  const T* gradient = nullptr;
  /// With `unpool`.
  const T* winners = nullptr;
  T* output = nullptr;
};

/// Work that is cut up for a number of threads, and ready to run any number of times.
template <class T, class Operands>
struct Planned {
  /// In elements, for all threads together.
  int64_t scratch_size = 0;
  std::function<void(const Operands&, T* scratch, Workers&)> run{};
};

/// Unless the filter comes packed for the recipe, each run packs it first.
template <class T>
Planned<T, ConvolutionOperands<T>> plan_convolution(const ConvolutionSpec& spec,
                                                    const Recipe& recipe, int threads,
                                                    bool is_packed);
template <class T>
Planned<T, FilterGradientOperands<T>> plan_filter_gradient(const ConvolutionSpec& spec,
                                                           const Recipe& recipe, int threads);

/// Adds `range` of `count` other threads' shares of a gradient, which lie `stride` apart, to `sum`.
template <class T>
void add_shares(const T* shares, int64_t stride, int count, Range range, T* sum);

}  // namespace sluice::kernels
