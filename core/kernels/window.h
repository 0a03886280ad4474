#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "sluice/core/workers.h"

namespace sluice::kernels {

/// Evenly spaced outputs along one axis whose taps that meet the input are the same ones.
struct Span {
  int64_t first_output = 0;
  int64_t outputs = 0;
  int64_t first_tap = 0;
  int64_t taps = 0;
  /// What the first tap of the first output reads.
  int64_t first_input = 0;
};

/// How a window slides along one axis of an image. Tap `t` of output `o` lies at position
/// `o * stride + t * dilation - padding`, and input `i` at position `i * spacing`.
struct WindowAxis {
  /// The axis that leads back from the outputs to the inputs, once the taps are reversed.
  WindowAxis transposed() const;
  /// The inputs that `outputs` read.
  Range inputs_for(Range outputs) const;
  /// The outputs that read any of `inputs`.
  Range outputs_for(Range inputs) const { return transposed().inputs_for(inputs); }
  /// The outputs whose tap `tap` meets an input. Needs a spacing of 1.
  Range outputs_with(int64_t tap) const;
  /// The same axis, between parts of its inputs and outputs.
  WindowAxis crop(Range inputs, Range outputs) const;
  /// Every output is in one span.
  std::vector<Span> spans() const;

  int64_t position(int64_t output_index, int64_t tap = 0) const {
    return output_index * stride + tap * dilation - padding;
  }
  /// From the first tap to the last.
  int64_t extent() const { return (size - 1) * dilation + 1; }
  /// From the first tap of the first output to the last tap of the last.
  int64_t padded_input() const { return output > 0 ? (output - 1) * stride + extent() : 0; }
  /// Whether windows, their taps and the inputs all follow each other without gaps.
  bool is_plain() const { return stride == 1 && dilation == 1 && spacing == 1; }

  bool operator==(const WindowAxis&) const = default;

  int64_t input = 1;
  int64_t output = 1;
  /// The number of taps.
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// Before the first input. It may be negative.
  int64_t padding = 0;
  /// Above 1 only in the transpose of a strided axis.
  int64_t spacing = 1;
};

struct Window {
  Window transposed() const { return {rows.transposed(), columns.transposed()}; }
  int64_t input_pixels() const { return rows.input * columns.input; }
  int64_t output_pixels() const { return rows.output * columns.output; }
  int64_t taps() const { return rows.size * columns.size; }

  bool operator==(const Window&) const = default;

  WindowAxis rows;
  WindowAxis columns;
};

/// A window with its spans worked out. A span of rows and one of columns make a region, whose
/// pixels can share a tile with no multiply spent on padding.
struct Regions {
  explicit Regions(const Window& whole)
      : window(whole), rows(whole.rows.spans()), columns(whole.columns.spans()) {}

  Window window;
  std::vector<Span> rows;
  std::vector<Span> columns;
};

/// The taps of a region along one axis.
struct TapWalk {
  /// `unit` is the distance between neighbours along the axis: of pixels, and of the filter's taps.
  static TapWalk along(const WindowAxis& axis, const Span& span, int64_t pixel_unit,
                       int64_t tap_unit) {
    TapWalk walk{span.taps, axis.dilation * pixel_unit, span.first_tap * tap_unit, tap_unit};
    if (axis.spacing > 1) {  // The taps in between fall into gaps.
      const int64_t common = std::gcd(axis.spacing, axis.dilation);
      walk.input_step /= common;
      walk.filter_step *= axis.spacing / common;
    }
    return walk;
  }

  int64_t count = 0;
  int64_t input_step = 0;
  int64_t filter_start = 0;
  int64_t filter_step = 0;
};

/// The most pixels that a tile has.
inline constexpr int kMaxTilePixels = 8;

/// Output pixels of one region, each with the input that its first tap reads.
template <class T>
struct PixelTile {
  int64_t count = 0;
  const T* inputs[kMaxTilePixels];
  T* outputs[kMaxTilePixels];
};

/// Consecutive images on both sides of a window, and the elements in a pixel of each.
template <class T>
struct ImagePair {
  int64_t images = 0;
  const T* input = nullptr;
  int64_t input_depth = 0;
  T* output = nullptr;
  int64_t output_depth = 0;
};

/// Cuts a region of every image into even tiles of at most `most` pixels, and visits each.
template <class T, class Visit>
inline void for_each_tile(const Window& window, const Span& rows, const Span& columns,
                          const ImagePair<T>& pair, int64_t most, const Visit& visit) {
  const int64_t pixels = pair.images * rows.outputs * columns.outputs;
  const int64_t tiles = (pixels + most - 1) / most;
  const int64_t least = pixels / tiles;
  int64_t larger_tiles = pixels % tiles;
  const int64_t input_step = window.columns.stride * pair.input_depth;
  const int64_t output_step = window.columns.spacing * pair.output_depth;

  PixelTile<T> tile;
  int64_t filled = 0;
  int64_t wanted = least + (larger_tiles > 0);
  for (int64_t image = 0; image < pair.images; ++image) {
    for (int64_t y = 0; y < rows.outputs; ++y) {
      const int64_t input_row =
          image * window.rows.input + rows.first_input + y * window.rows.stride;
      const int64_t output_row =
          image * window.rows.output + rows.first_output + y * window.rows.spacing;
      const T* input =
          pair.input + (input_row * window.columns.input + columns.first_input) * pair.input_depth;
      T* output = pair.output +
                  (output_row * window.columns.output + columns.first_output) * pair.output_depth;
      for (int64_t x = 0; x < columns.outputs; ++x) {
        tile.inputs[filled] = input + x * input_step;
        tile.outputs[filled] = output + x * output_step;
        if (++filled < wanted) continue;
        tile.count = filled;
        visit(tile);
        filled = 0;
        wanted = least + (--larger_tiles > 0);
      }
    }
  }
}

}  // namespace sluice::kernels
