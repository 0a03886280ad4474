#include "sluice/core/kernels/convolution_schedule.h"

#include <cmath>
#include <numeric>

namespace sluice::kernels {
namespace {

// A piece's input and output together: under half of a core's second-level cache, which also holds
// the filter and a method's own buffers.
constexpr int64_t kPieceElements = 96 * 1024;

// The method that walks winners reads a vector of each pixel at random, so these must fit the
// first-level cache.
constexpr int64_t kWalkedPixels = 480;
// Each piece loads and stores all the sums, and needs this many winners a channel to pay for it.
constexpr int64_t kFewestWinners = 32;

// Every thread may as well read all of such a filter.
constexpr int64_t kSmallFilter = 8 * 1024;

// A few microseconds, against the one that a fork and join costs.
constexpr double kMultiplyAddsPerThread = 300'000;

Extent rows_of(Range rows, int64_t all_rows, int64_t row_size) {
  return {all_rows * row_size, rows.begin * row_size, rows.size() * row_size};
}

// `rows` are the result's, so they are pooled rows if the spec pools.
Band make_band(const ConvolutionSpec& spec, ConvolutionSchedule::PoolSide side, Range rows,
               bool is_whole) {
  const ConvolutionShape& shape = spec.shape;
  Window window = shape.window;
  const Range outputs = is_whole    ? Range{0, window.rows.output}
                        : spec.pool ? spec.pool->rows.inputs_for(rows)
                                    : rows;
  const Range inputs = is_whole ? Range{0, window.rows.input} : window.rows.inputs_for(outputs);
  const Extent input = rows_of(inputs, window.rows.input, window.columns.input * shape.in_channels);
  const Extent output =
      rows_of(outputs, window.rows.output, window.columns.output * shape.out_channels);
  window.rows = window.rows.crop(inputs, outputs);
  Band band{.regions = Regions(window), .input = input, .output = output};
  if (!spec.pool && !spec.unpool) return band;

  const bool on_input = side == ConvolutionSchedule::kInput;
  const Range spread = on_input ? inputs : outputs;
  band.pool = spec.pool ? *spec.pool : *spec.unpool;
  WindowAxis& axis = band.pool.rows;
  const Range pooled = is_whole    ? Range{0, axis.output}
                       : spec.pool ? rows
                                   : axis.outputs_for(spread);
  band.pooled =
      rows_of(pooled, axis.output,
              band.pool.columns.output * (on_input ? shape.in_channels : shape.out_channels));
  axis = axis.crop(spread, pooled);
  return band;
}

// How many examples make a piece. Below 1, an image is cut into bands.
double images_that_fit(const ConvolutionSpec& spec, const Recipe& recipe) {
  const ConvolutionShape& shape = spec.shape;
  if (recipe.method == Recipe::kWinners) {
    const auto [rows, columns] = (shape.filter_is_transposed ? shape.transposed() : shape).window;

    const double winners = static_cast<double>(spec.unpool->output_pixels());
    return std::max(
        kWalkedPixels / static_cast<double>(rows.padded_input() * columns.padded_input()),
        kFewestWinners / winners);
  }
  // Every piece reads the whole filter, so a large filter wants large pieces.
  return static_cast<double>(std::max(kPieceElements, shape.filter_size())) /
         static_cast<double>(shape.window.input_pixels() * shape.in_channels +
                             shape.window.output_pixels() * shape.out_channels);
}

// The fewest rows of the result that waste no part of a Winograd tile, or of a pool's window.
int64_t row_unit(const ConvolutionSpec& spec, const Recipe& recipe) {
  const int64_t tile =
      recipe.method == Recipe::kWinograd ? recipe.points - spec.shape.window.rows.size + 1 : 1;
  if (spec.pool) return tile / std::gcd(tile, spec.pool->rows.stride);
  return spec.unpool ? std::lcm(tile, spec.unpool->rows.stride) : tile;
}

}  // namespace

int threads_worth_using(const ConvolutionShape& shape, int threads) {
  return static_cast<int>(
      std::clamp<double>(shape.multiply_adds() / kMultiplyAddsPerThread, 1, threads));
}

bool prefers_channel_split(const ConvolutionShape& shape) {
  return shape.filter_size() >
         std::max(kSmallFilter, shape.batch * shape.window.input_pixels() * shape.in_channels);
}

ConvolutionSchedule::ConvolutionSchedule(const ConvolutionSpec& spec, PoolSide side,
                                         const Recipe& recipe, int threads)
    : batch(spec.shape.batch),
      group(recipe.group),
      channels(spec.shape.out_channels),
      panel(recipe.panel),
      parts(threads_worth_using(spec.shape, threads)) {
  const ConvolutionShape& shape = spec.shape;
  const int64_t images = ceil_div(batch, group);
  splits_channels =
      group == 1 && prefers_channel_split(shape) && ceil_div(channels, panel) >= parts;

  const double images_in_cache = images_that_fit(spec, recipe) / static_cast<double>(group);
  auto band_count = static_cast<int64_t>(std::ceil(1 / images_in_cache));
  if (!splits_channels && images < 8 * parts) {  // Too few images to share out evenly.
    band_count = round_up(band_count, parts / std::gcd<int64_t>(images, parts));
  }
  const int64_t rows = spec.pool ? spec.pool->rows.output : shape.window.rows.output;
  const int64_t unit = row_unit(spec, recipe);
  band_count = std::min(band_count, ceil_div(rows, unit));

  for (int band = 0; band < band_count; ++band) {
    bands.push_back(make_band(spec, side, Range::share(rows, band, band_count, unit),
                              /*is_whole=*/band_count == 1));
  }
  if (band_count == 1 && group == 1)
    most_images = static_cast<int64_t>(std::clamp<double>(images_in_cache, 1, images));
  if (!splits_channels) parts = static_cast<int>(std::min<int64_t>(parts, images * band_count));
}

int64_t ConvolutionSchedule::buffer_size(Extent Band::* extent) const {
  int64_t largest = 0;
  for (const Band& band : bands) largest = std::max(largest, (band.*extent).size);
  return largest * group * most_images;
}

}  // namespace sluice::kernels
