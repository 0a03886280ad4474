// The planner's depthwise convolutions, which have no multiplier.

#include "sluice/core/kernels/depthwise.h"

#include "sluice/ops/convolution/geometry.h"
#include "sluice/ops/convolution/steps.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

// These loops load about as much as they multiply, so a thread pays off sooner than usual.
constexpr int64_t kMultiplyAddsPerThread = 64 * 1024;

struct Sizes {
  explicit Sizes(const OpContext& c)
      : window(window_in(c.attrs())), batch(c.shape(0)[0]), channels(c.shape(0)[3]) {}

  int64_t input_size() const { return window.input_pixels() * channels; }
  int64_t output_size() const { return window.output_pixels() * channels; }
  int64_t filter_size() const { return window.taps() * channels; }
  double multiply_adds() const {
    return static_cast<double>(batch * output_size()) * window.taps();
  }
  int parts(int threads, int64_t most) const {
    return static_cast<int>(std::clamp<double>(multiply_adds() / kMultiplyAddsPerThread, 1,
                                               std::min<int64_t>(threads, most)));
  }

  kernels::Window window;
  int64_t batch;
  int64_t channels;
};

// Threads share out the images, or the rows of each if there are too few.
template <class T>
Kernel bind_depthwise(const Binding& b) {
  struct Share {
    Range images;
    kernels::Regions regions;
    int64_t input_offset;
    int64_t output_offset;
  };
  const Sizes sizes(b);
  const kernels::WindowAxis& axis = sizes.window.rows;
  const bool by_rows = sizes.batch == 1;
  const int parts = sizes.parts(b.threads(), by_rows ? axis.output : sizes.batch);
  std::vector<Share> shares;
  for (int part = 0; part < parts; ++part) {
    const Range images = by_rows ? Range{0, 1} : Range::share(sizes.batch, part, parts);
    const Range rows = by_rows ? Range::share(axis.output, part, parts) : Range{0, axis.output};
    kernels::Window window = sizes.window;
    window.rows = axis.crop({0, axis.input}, rows);
    shares.push_back(
        {images, kernels::Regions(window), images.begin * sizes.input_size(),
         images.begin * sizes.output_size() + rows.begin * window.columns.output * sizes.channels});
  }
  return {[=, convolve = kernels::depthwise_loop<T>(),
           transposed = b.attr<bool>("transposed", false)](const KernelArgs& args) {
    args.workers.run(parts, [&](int part) {
      const Share& share = shares[part];
      convolve(share.regions,
               {share.images.size(), args.in<T>(0) + share.input_offset, sizes.channels,
                args.out<T>() + share.output_offset, sizes.channels},
               args.in<T>(1), transposed);
    });
  }};
}

template <class T>
Kernel bind_filter_gradient(const Binding& b) {
  const Sizes sizes(b);
  const int64_t rows = sizes.batch * sizes.window.rows.output;
  const int parts = sizes.parts(b.threads(), rows);
  const int64_t stride = round_up<int64_t>(sizes.filter_size(), kAlignment / sizeof(T));
  return {[=, sum = kernels::depthwise_gradient_loop<T>()](const KernelArgs& args) {
            T* shares = args.scratch<T>();
            args.workers.run(parts, [&](int part) {
              sum(sizes.window, Range::share(rows, part, parts), sizes.channels, args.in<T>(0),
                  args.in<T>(1), part == 0 ? args.out<T>() : shares + (part - 1) * stride);
            });
            kernels::add_shares(shares, stride, parts - 1, {0, sizes.filter_size()}, args.out<T>());
          },
          (parts - 1) * stride * sizeof(T)};
}

double multiply_adds(const Binding& b) { return Sizes(b).multiply_adds(); }

}  // namespace

void add_depthwise_steps(OpTable& table) {
  table.add({
      .name = "_Depthwise",
      .inputs = {{"input", "T", kFloats}, {"filter", "T", kFloats}},
      .infer =
          [](Inference& c) {
            const Sizes sizes(c);
            c.output(c.dtype(0), output_images(sizes.window, sizes.batch, sizes.channels));
          },
      .bind =
          [](const Binding& b) {
            return visit_floats(b.dtype(0), [&]<class T>() { return bind_depthwise<T>(b); });
          },
      .splits =
          [](const Binding&) {
            return std::vector<RowSplit>{{{RowSplit::kRows, RowSplit::kWhole}, {RowSplit::kRows}}};
          },
      .multiply_adds = multiply_adds,
  });
  table.add({
      .name = "_DepthwiseFilterGradient",
      .inputs = {{"input", "T", kFloats}, {"gradient", "T", kFloats}},
      .infer = [](Inference& c) { c.output(c.dtype(0), {Sizes(c).filter_size()}); },
      .bind =
          [](const Binding& b) {
            return visit_floats(b.dtype(0), [&]<class T>() { return bind_filter_gradient<T>(b); });
          },
      .splits =
          [](const Binding& b) {
            return std::vector<RowSplit>{{split_every_row(b).inputs, {RowSplit::kSummed}}};
          },
      .multiply_adds = multiply_adds,
  });
}

}  // namespace sluice
