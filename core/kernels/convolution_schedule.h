#pragma once

#include <vector>

#include "sluice/core/kernels/convolution.h"
#include "sluice/core/memory.h"

namespace sluice::kernels {

/// The part of each example that a band has of some tensor.
struct Extent {
  int64_t example_size = 0;
  int64_t offset = 0;
  int64_t size = 0;
};

/// Some rows of a convolution, as a convolution of its own.
struct Band {
  Regions regions;
  /// The spec's `pool` or `unpool`, cropped to match.
  Window pool{};
  Extent input{};
  Extent output{};
  Extent pooled{};
};

/// What a thread does at a time.
struct Assignment {
  const Band& band;
  int64_t first_example = 0;
  int64_t examples = 0;
  /// The examples, or their groups if they are interleaved.
  int64_t images = 0;
  Range channels{};
};

/// Cuts a convolution into pieces that stay in the cache, and shares them among threads.
struct ConvolutionSchedule {
  /// Which of the convolution's two sides a pool lies on, if there is one.
  enum PoolSide { kInput, kOutput };

  ConvolutionSchedule(const ConvolutionSpec& spec, PoolSide side, const Recipe& recipe,
                      int threads);

  Range channels_of(int part) const {
    return splits_channels ? Range::share(channels, part, parts, panel) : Range{0, channels};
  }

  template <class Visit>
  void for_each(int part, const Visit& visit) const {
    const auto band_count = static_cast<int64_t>(bands.size());
    const int64_t items = ceil_div(batch, group) * band_count;
    const Range mine = splits_channels ? Range{0, items} : Range::share(items, part, parts);
    const auto pieces = static_cast<int>(ceil_div(mine.size(), most_images));
    for (int piece = 0; piece < pieces; ++piece) {
      const Range range = Range::share(mine.size(), piece, pieces);
      const int64_t item = mine.begin + range.begin;
      const int64_t first = item / band_count * group;
      visit(Assignment{bands[item % band_count], first,
                       std::min(range.size() * group, batch - first), range.size(),
                       channels_of(part)});
    }
  }

  /// The elements of a buffer that holds `extent` for any piece.
  int64_t buffer_size(Extent Band::* extent) const;

  int64_t batch;
  /// The examples in one image.
  int64_t group;
  int64_t channels;
  int64_t panel;
  /// Each has some work.
  int parts = 1;
  /// Each part does every image for some channels, not every channel for some images.
  bool splits_channels = false;
  std::vector<Band> bands;
  /// In a piece. Above 1 only if a band is a whole image.
  int64_t most_images = 1;
};

/// How many of `threads` a convolution is worth.
int threads_worth_using(const ConvolutionShape& shape, int threads);

/// Whether threads should share out the output channels. Each then reads a part of the filter but
/// all of the input, which pays if the filter is the larger.
bool prefers_channel_split(const ConvolutionShape& shape);

}  // namespace sluice::kernels
