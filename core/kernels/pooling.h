#pragma once

#include <cstdint>

#include "sluice/core/kernels/window.h"

// Pools over consecutive images, on the calling thread. Windows have no dilation.
namespace sluice::kernels {

/// A winner is the index of a tap, `row * columns + column`. It is held as a number of the pooled
/// type, so that it moves through the same loops; float32 counts exactly up to this.
inline constexpr int64_t kMaxPoolTaps = int64_t{1} << 24;

struct PoolShape {
  int64_t input_size() const { return window.input_pixels() * channels; }
  int64_t output_size() const { return window.output_pixels() * channels; }

  int64_t images = 0;
  Window window;
  int64_t channels = 0;
  /// If the input is a band of an image: the rows above it and below, which count towards a mean.
  int64_t rows_above = 0;
  int64_t rows_below = 0;
};

template <class T>
struct PoolKernels {
  /// Pools only `channels`. NaN beats everything. Integer types have nothing but this.
  void (*max)(const PoolShape&, Range channels, const T* input, T* output) = nullptr;
  /// `max`, and which tap won: the first of equal values.
  void (*find_winners)(const PoolShape&, Range channels, const T* input, T* output,
                       T* winners) = nullptr;
  /// The gradient of `max`: each of `pooled` goes to its winner, and the rest is zero.
  void (*unpool)(const PoolShape&, const T* pooled, const T* winners, T* spread) = nullptr;
  /// The transpose of `unpool`: the element of `spread` at each winner.
  void (*pick_winners)(const PoolShape&, const T* spread, const T* winners, T* pooled) = nullptr;
  /// Padding doesn't count towards a mean.
  void (*average)(const PoolShape&, const T* input, T* output) = nullptr;
  void (*average_gradient)(const PoolShape&, const T* pooled, T* spread) = nullptr;
};

/// Those of the instruction set in use, for any type of number.
template <class T>
const PoolKernels<T>& pool_kernels();

}  // namespace sluice::kernels
