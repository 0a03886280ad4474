// Which method computes a convolution. Costs count vector multiply-adds, and other work as the
// multiply-adds that take as long.

#include <type_traits>

#include "sluice/core/kernels/convolution_method.h"
#include "sluice/core/kernels/convolution_schedule.h"

namespace sluice::kernels {
namespace {

// For each vector.
constexpr double kStoreCost = 4;
constexpr double kTransposeCost = 7;
constexpr double kPoolCost = 4;
constexpr double kCopyCost = 12;
// Starting the steps that copy, however little they have to do.
constexpr double kCopyingStepsCost = 10'000;
// Finding a pixel of a tile.
constexpr double kPixelCost = 8;
// For each vector of a Winograd tile's points.
constexpr double kTransformCost = 8;
constexpr double kFilterTransformCost = 14;
// A larger transformed filter goes to main memory and back.
constexpr double kCachedElements = 2 << 20;

// The share of a pool's winners that have a gradient: about what a new ReLU network starts with.
constexpr double kLiveWinners = 0.6;
// Putting a winner on its channel's list.
constexpr double kListCost = 2;

// Visiting a winner's patch in one plane.
struct WalkCost {
  double start;
  double vector;
  double unaligned_vector;
};
constexpr WalkCost kGatherCost{4, 1.45, 2.5};
// A load must wait for the stores to the patch before, where they overlap.
constexpr WalkCost kScatterCost{18, 2.2, 10};

// Saving less than this isn't worth Winograd's larger rounding errors.
constexpr double kLeastWinogradGain = 10'000;

// So few pixels read a filter too seldom to pay for packing it.
constexpr int64_t kFewPixels = 128;

// Narrow tiles wait for their loads.
double tile_cost(int64_t vectors) { return vectors == 1 ? 1.25 : 1.05; }

enum Goal { kResult, kFilterGradient };

class Costs {
 public:
  Costs(const ConvolutionSpec& spec, VectorUnit unit, int threads)
      : spec_(spec),
        shape_(spec.shape),
        lanes_(unit.lanes),
        threads_(threads_worth_using(shape_, threads)),
        in_vectors_(ceil_div(shape_.in_channels, lanes_)),
        out_vectors_(ceil_div(shape_.out_channels, lanes_)) {
    int64_t panels = ceil_div(out_vectors_, unit.tile_vectors);
    if (prefers_channel_split(shape_) && out_vectors_ >= threads_) {
      panels = std::min(out_vectors_, round_up<int64_t>(panels, threads_));
    }
    panel_vectors_ = ceil_div(out_vectors_, panels);
    taps_ = taps_met(shape_.window.rows) * taps_met(shape_.window.columns);
  }

  int64_t panel() const { return panel_vectors_ * lanes_; }

  double direct() const {
    const double per_vector = taps_ * shape_.in_channels * tile_cost(panel_vectors_) +
                              shape_.window.output_pixels() * (kStoreCost + pool_cost());
    const double per_panel = shape_.window.output_pixels() * kPixelCost;
    return shape_.batch *
           (per_vector * out_vectors_ + per_panel * ceil_div(out_vectors_, panel_vectors_));
  }

  double interleaved(Goal goal) const {
    // Its images are many times larger, and often come from the second-level cache.
    const double slowdown =
        (goal == kFilterGradient && shape_.in_channels > 4 ? 1.4 : 1) + 1.0 / shape_.out_channels;
    const auto outputs = static_cast<double>(shape_.window.output_pixels() * shape_.out_channels);
    const auto inputs = static_cast<double>(shape_.window.input_pixels() * shape_.in_channels);
    const double per_group =
        taps_ * shape_.in_channels * shape_.out_channels * slowdown +
        outputs * (kStoreCost + pool_cost()) +
        (inputs + (spec_.pool || spec_.unpool ? outputs / 2 : outputs)) * kTransposeCost;
    return per_group * ceil_div(shape_.batch, lanes_);
  }

  double winograd(WinogradForm form) const {
    const auto tiles = static_cast<double>(
        shape_.batch * ceil_div<int64_t>(shape_.window.rows.output, form.side()) *
        ceil_div<int64_t>(shape_.window.columns.output, form.across(form.side())));
    const auto products = static_cast<double>(shape_.in_channels * out_vectors_);
    const bool is_cached = products * lanes_ * form.area(form.points) < kCachedElements;
    const double per_point =
        tiles * (products * 1.1 + (in_vectors_ + out_vectors_) * kTransformCost) +
        products * kFilterTransformCost * (is_cached ? 1 : 2);
    return kLeastWinogradGain + per_point * form.area(form.points) +
           pool_cost() * shape_.batch * shape_.window.output_pixels() * out_vectors_;
  }

  // `forward` is the convolution that was pooled.
  double winners(const ConvolutionShape& forward, WalkCost walk) const {
    const auto& [rows, columns] = forward.window;
    const int64_t depth = std::min(forward.in_channels, lanes_);
    const int64_t planes = ceil_div(forward.in_channels, depth);
    const auto patch =
        static_cast<double>(planes * rows.size * ceil_div(columns.size * depth, lanes_));
    const double vector = depth < lanes_ ? walk.unaligned_vector : walk.vector;
    // Narrower instruction sets take more passes over a patch, and make lists one by one.
    const double narrowness = 16.0 / lanes_;
    const double per_winner =
        kLiveWinners * (patch * vector + planes * walk.start * narrowness) + kListCost * narrowness;
    const double per_image = per_winner * spec_.unpool->output_pixels() * forward.out_channels +
                             kStoreCost * planes * rows.padded_input() * columns.padded_input();
    return per_image * forward.batch + patch * forward.out_channels * kTransposeCost;
  }

 private:
  // Summed over the outputs.
  static double taps_met(const WindowAxis& axis) {
    double taps = 0;
    for (const Span& span : axis.spans()) taps += static_cast<double>(span.outputs * span.taps);
    return taps;
  }

  double pool_cost() const { return spec_.pool || spec_.unpool ? kPoolCost : 0; }

  const ConvolutionSpec& spec_;
  const ConvolutionShape& shape_;
  int64_t lanes_;
  int threads_;
  int64_t in_vectors_;
  int64_t out_vectors_;
  int64_t panel_vectors_;
  double taps_;
};

bool suits(WinogradForm form, const Window& window) {
  return window.rows.is_plain() && window.columns.is_plain() && form.fits(window);
}

// Lists hold 32-bit offsets, and find a winner's row by multiplying floats.
bool can_walk_winners(const ConvolutionSpec& spec, const ConvolutionShape& forward) {
  constexpr int64_t kMost = 1 << 20;
  const auto& [rows, columns] = forward.window;
  return spec.unpool && columns.dilation == 1 && spec.unpool->taps() <= kMost &&
         rows.padded_input() <= kMost / columns.padded_input();
}

template <class T>
std::vector<Recipe> recipes_for(Goal goal, const ConvolutionSpec& spec, int threads) {
  const ConvolutionShape& shape = spec.shape;
  const VectorUnit unit = direct_kernels<T>().unit;
  const Costs costs(spec, unit, threads);
  const bool spares_packing =
      !spec.keeps_filter && shape.batch * shape.window.output_pixels() <= kFewPixels;
  std::vector<Recipe> recipes{
      {.panel = costs.panel(), .spares_packing = spares_packing, .cost = costs.direct()}};
  if constexpr (std::is_same_v<T, float>) {
    recipes.push_back({.method = Recipe::kInterleaved,
                       .panel = shape.out_channels,
                       .group = unit.lanes,
                       .cost = costs.interleaved(goal)});
    for (const WinogradForm form : kWinogradForms) {
      if (!suits(form, shape.window)) continue;
      recipes.push_back({.method = Recipe::kWinograd,
                         .panel = costs.panel(),
                         .points = form.points,
                         .cost = costs.winograd(form)});
    }
    if (goal == kFilterGradient && can_walk_winners(spec, shape)) {
      recipes.push_back({.method = Recipe::kWinners,
                         .panel = costs.panel(),
                         .cost = costs.winners(shape, kGatherCost)});
    }
    if (const ConvolutionShape forward = shape.transposed();
        shape.filter_is_transposed && can_walk_winners(spec, forward)) {
      recipes.push_back({.method = Recipe::kWinners,
                         .panel = shape.out_channels,
                         .cost = costs.winners(forward, kScatterCost)});
    }
  }
  std::ranges::stable_sort(recipes, {}, &Recipe::cost);
  return recipes;
}

bool is_single(const WindowAxis& axis) {
  return axis.input == 1 && axis.output == 1 && axis.size == 1 && axis.padding == 0;
}

}  // namespace

ConvolutionSpec simplest_form(ConvolutionSpec spec) {
  Window& window = spec.shape.window;
  std::optional<Window>& pool = spec.pool ? spec.pool : spec.unpool;
  if (is_single(window.rows) && (!pool || is_single(pool->rows))) {
    window = {window.columns, {}};
    if (pool) pool = {pool->columns, {}};
  }
  // A transposed convolution may have a bias or a pool, which need its columns, unless it unpools.
  const bool back = spec.shape.filter_is_transposed;
  ConvolutionShape forward = back ? spec.shape.transposed() : spec.shape;
  const WindowAxis& columns = forward.window.columns;
  if (columns.size == columns.input && columns.output == 1 && columns.padding == 0 &&
      columns.dilation == 1 && (!back || spec.unpool)) {
    forward.in_channels *= columns.size;
    forward.window.columns = {};
    spec.shape = back ? forward.transposed() : forward;
  }
  return spec;
}

int64_t float_lanes() { return direct_kernels<float>().unit.lanes; }

double copying_cost(int64_t elements) {
  return kCopyingStepsCost +
         static_cast<double>(elements) * kCopyCost / static_cast<double>(float_lanes());
}

template <class T>
std::vector<Recipe> convolution_recipes(const ConvolutionSpec& spec, int threads) {
  return recipes_for<T>(kResult, spec, threads);
}

template <class T>
std::vector<Recipe> filter_gradient_recipes(const ConvolutionSpec& spec, int threads) {
  return recipes_for<T>(kFilterGradient, spec, threads);
}

template std::vector<Recipe> convolution_recipes<float>(const ConvolutionSpec&, int);
template std::vector<Recipe> convolution_recipes<double>(const ConvolutionSpec&, int);
template std::vector<Recipe> filter_gradient_recipes<float>(const ConvolutionSpec&, int);
template std::vector<Recipe> filter_gradient_recipes<double>(const ConvolutionSpec&, int);

}  // namespace sluice::kernels
