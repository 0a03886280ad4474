// Pools. The three max-pool ops run as `_MaxPool`, which can also say which tap won each window,
// and `_Unpool` and `_PickWinners`, which move values to and from the winners.

#include "sluice/core/kernels/pooling.h"

#include <algorithm>
#include <utility>

#include "sluice/ops/array.h"
#include "sluice/ops/checks.h"
#include "sluice/ops/convolution/geometry.h"
#include "sluice/ops/convolution/steps.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace {

using kernels::pool_kernels;
using kernels::PoolShape;
using kernels::Window;

constexpr int64_t kElementsPerThread = 32 * 1024;

enum Axes { kOverPixelsOnly, kOverChannelsToo };

struct Geometry {
  Geometry(const Shape& images, const Attrs& attrs, Axes axes)
      : input(require_rank(images, 4, "the input")), viewed(input) {
    const std::vector<int64_t> ksize = four_sizes(attrs, "ksize");
    require(attrs.get<std::string>("padding") != "EXPLICIT",
            "a pool's padding must be 'SAME' or 'VALID'");
    if (ksize[0] != 1 || (ksize[3] != 1 && axes == kOverPixelsOnly)) {
      fail<errors::UnimplementedError>("can't pool over the batch or the channels, but ksize is ",
                                       Array(ksize));
    }
    require(ksize[1] * ksize[2] <= kernels::kMaxPoolTaps, "a window may have at most ",
            kernels::kMaxPoolTaps, " elements, but is ", ksize[1], " by ", ksize[2]);
    if (ksize[3] == 1) {
      window = window_over(input, ksize[1], ksize[2], attrs);
      output = output_images(window, input[0], input[3]);
    } else {
      over_channels(ksize, attrs);
    }
  }

  // The window, or where that is less work, its columns and then its rows. The first of equal
  // values still wins, and padding still doesn't count towards a mean.
  std::vector<Window> passes() const {
    // What a pass costs beside its taps, for each output.
    constexpr int64_t kOverhead = 2;
    const auto whole = [](int64_t size) {
      return kernels::WindowAxis{.input = size, .output = size};
    };
    const auto work = [](const Window& pass) {
      return static_cast<double>(pass.output_pixels()) * (pass.taps() + kOverhead);
    };
    const Window across{whole(window.rows.input), window.columns};
    const Window down{window.rows, whole(window.columns.output)};
    if (work(across) + work(down) < work(window)) return {across, down};
    return {window};
  }

  Shape input;
  // The input as the window sees it.
  Shape viewed;
  Window window;
  Shape output;

 private:
  // The channels become the columns of an image that has one channel.
  void over_channels(const std::vector<int64_t>& ksize, const Attrs& attrs) {
    const int64_t size = ksize[3];
    if (ksize[1] * ksize[2] != 1 || four_sizes(attrs, "strides") != ksize ||
        (input[3] != None && input[3] % size != 0)) {
      fail<errors::UnimplementedError>(
          "a pool over channels must have ksize and strides of [1 1 1 n], where n divides the "
          "channels, but ksize is ",
          Array(ksize), " and the input has shape ", input);
    }
    viewed = {input[0], input.slice(1, 3).num_elements(), input[3], 1};
    window = window_over(viewed, 1, size,
                         attrs.with({{"strides", std::vector<int64_t>{1, 1, size, 1}}}));
    output = input;
    output.set(3, window.columns.output);
  }
};

Attrs pool_attrs(const Backward& b) {
  return b.attrs().only({"ksize", "strides", "padding", "data_format"});
}

// What a thread has of a pool: some images or a band of one, and where they start on either side of
// the window.
struct Share {
  PoolShape shape;
  int64_t input;
  int64_t output;
};

template <class T>
void run_max(const Share& share, const KernelArgs& args) {
  pool_kernels<T>().max(share.shape, {0, share.shape.channels}, args.in<T>(0) + share.input,
                        args.out<T>() + share.output);
}

template <class T>
void run_find_winners(const Share& share, const KernelArgs& args) {
  pool_kernels<T>().find_winners(share.shape, {0, share.shape.channels},
                                 args.in<T>(0) + share.input, args.out<T>() + share.output,
                                 args.out<T>(1) + share.output);
}

template <class T>
void run_unpool(const Share& share, const KernelArgs& args) {
  pool_kernels<T>().unpool(share.shape, args.in<T>(0) + share.output, args.in<T>(1) + share.output,
                           args.out<T>() + share.input);
}

template <class T>
void run_pick_winners(const Share& share, const KernelArgs& args) {
  pool_kernels<T>().pick_winners(share.shape, args.in<T>(0) + share.input,
                                 args.in<T>(1) + share.output, args.out<T>() + share.output);
}

template <class T>
void run_average(const Share& share, const KernelArgs& args) {
  pool_kernels<T>().average(share.shape, args.in<T>(0) + share.input, args.out<T>() + share.output);
}

template <class T>
void run_average_gradient(const Share& share, const KernelArgs& args) {
  pool_kernels<T>().average_gradient(share.shape, args.in<T>(0) + share.output,
                                     args.out<T>() + share.input);
}

using Run = void (*)(const Share&, const KernelArgs&);

enum Direction { kPools, kSpreads };

// The rows `written` of a single image's result, and all that they depend on.
Share band_of(PoolShape shape, Direction direction, Range written) {
  kernels::WindowAxis& rows = shape.window.rows;
  const Range inputs = direction == kPools ? rows.inputs_for(written) : written;
  const Range outputs = direction == kPools ? written : rows.outputs_for(written);
  shape.rows_above = inputs.begin;
  shape.rows_below = rows.input - inputs.end;
  rows = rows.crop(inputs, outputs);
  return {shape, inputs.begin * shape.window.columns.input * shape.channels,
          outputs.begin * shape.window.columns.output * shape.channels};
}

Kernel bind_pool(const Binding& b, Direction direction, Run run) {
  const PoolShape whole{b.shape(0)[0], window_in(b.attrs()), b.shape(0)[3]};
  const bool by_rows = whole.images == 1;
  const int64_t pieces = by_rows ? b.output_shape()[1] : whole.images;
  const int parts =
      static_cast<int>(std::clamp<int64_t>(whole.images * whole.input_size() / kElementsPerThread,
                                           1, std::min<int64_t>(b.threads(), pieces)));
  std::vector<Share> shares(parts);
  for (int part = 0; part < parts; ++part) {
    const Range own = Range::share(pieces, part, parts);
    shares[part] = by_rows ? band_of(whole, direction, own)
                           : Share{{own.size(), whole.window, whole.channels},
                                   own.begin * whole.input_size(),
                                   own.begin * whole.output_size()};
  }
  return {[=](const KernelArgs& args) {
    args.workers.run(parts, [&](int part) { run(shares[part], args); });
  }};
}

// One of the planner's pool ops, whose attribute "window" says everything.
OpDef pool_step(const char* name, Direction direction, Run floats, Run doubles) {
  return {
      .name = name,
      .inputs = {{.name = "operands", .type_attr = "T", .allowed = kNumbers, .count_attr = "N"}},
      .infer =
          [=](Inference& c) {
            const Shape shape = (direction == kPools ? output_images : input_images)(
                window_in(c.attrs()), c.shape(0)[0], c.shape(0)[3]);
            c.output(c.dtype(0), shape);
            if (c.attr<bool>("winners", false)) c.output(c.dtype(0), shape);
          },
      .bind =
          [=](const Binding& b) {
            return bind_pool(b, direction, b.dtype(0) == float32 ? floats : doubles);
          },
      .splits = [](const Binding& b) { return std::vector{split_every_row(b)}; },
  };
}

void add_pool_steps(OpTable& table) {
  OpDef max_pool = pool_step("_MaxPool", kPools, run_find_winners<float>, run_find_winners<double>);
  max_pool.bind = [with_winners = max_pool.bind](const Binding& b) {
    if (b.num_outputs() > 1) return with_winners(b);
    return bind_pool(b, kPools,
                     visit_numbers(b.dtype(0), []<class T>() -> Run { return run_max<T>; }));
  };
  max_pool.simplify = share_max_pool;
  table.add(std::move(max_pool));

  OpDef unpool = pool_step("_Unpool", kSpreads, run_unpool<float>, run_unpool<double>);
  unpool.simplify = unpool_after_activation;
  unpool.fuse = sum_before_unpool;
  table.add(std::move(unpool));

  table.add(pool_step("_PickWinners", kPools, run_pick_winners<float>, run_pick_winners<double>));
  table.add(pool_step("_AvgPool", kPools, run_average<float>, run_average<double>));
  table.add(
      pool_step("_AvgUnpool", kSpreads, run_average_gradient<float>, run_average_gradient<double>));
}

void lower_max_pool(Flow& flow, Step& step) {
  const Geometry geometry(step.inputs[0]->shape, step.attrs, kOverChannelsToo);
  Value* x = flow.reshape(step.inputs[0], geometry.viewed);
  for (const Window& pass : geometry.passes())
    x = flow.add("_MaxPool", {x}, {window_attr("window", pass)});
  flow.replace(step.output(), flow.reshape(x, geometry.output));
}

void lower_max_pool_gradient(Flow& flow, Step& step, Direction direction) {
  const Geometry geometry(step.inputs[0]->shape, step.attrs, kOverChannelsToo);
  std::vector<std::pair<Attr, Value*>> passes;
  Value* pooled = flow.reshape(step.inputs[0], geometry.viewed);
  for (const Window& pass : geometry.passes()) {
    const Attr window = window_attr("window", pass);
    const auto outputs = flow.add_step(get_op("_MaxPool"), {pooled}, {window, {"winners", true}});
    pooled = outputs[0];
    passes.emplace_back(window, outputs[1]);
  }
  const bool spreads = direction == kSpreads;
  if (spreads) std::ranges::reverse(passes);
  Value* moved = flow.reshape(step.inputs[2], spreads ? pooled->shape : geometry.viewed);
  for (const auto& [window, winners] : passes) {
    moved = flow.add(spreads ? "_Unpool" : "_PickWinners", {moved, winners}, {window});
  }
  flow.replace(step.output(), flow.reshape(moved, step.output()->shape));
}

// MaxPoolGrad, or its transpose MaxPoolGradGrad. Both find the winners from the pool's input.
OpDef max_pool_gradient(Direction direction) {
  const bool spreads = direction == kSpreads;
  return {
      .name = spreads ? "MaxPoolGrad" : "MaxPoolGradGrad",
      .inputs = {{"orig_input", "T", kFloats},
                 {"orig_output", "T", kFloats},
                 {"grad", "T", kFloats}},
      .infer =
          [=](Inference& c) {
            const Geometry geometry(c.shape(0), c.attrs(), kOverChannelsToo);
            require(c.shape(1).is_compatible_with(geometry.output), "orig_output has shape ",
                    c.shape(1), ", but the pool's result has shape ", geometry.output);
            merge_gradient(c.shape(2), spreads ? geometry.output : geometry.input);
            c.output(c.dtype(0), spreads ? geometry.input : geometry.output);
          },
      .gradient =
          [=](Backward& b) {
            for (const int i : {0, 1}) b.set(i, [&] { return zeros_like(b.input(i)); });
            b.set(2, [&] {
              return apply_op(spreads ? "MaxPoolGradGrad" : "MaxPoolGrad",
                              {b.input(0), b.input(1), b.grad()}, pool_attrs(b));
            });
          },
      .lower = [=](Flow& flow, Step& step) { lower_max_pool_gradient(flow, step, direction); },
  };
}

void lower_average(Flow& flow, Step& step, Direction direction) {
  const Shape& images = (direction == kPools ? step.inputs[0] : step.output())->shape;
  std::vector<Window> passes = Geometry(images, step.attrs, kOverPixelsOnly).passes();
  if (direction == kSpreads) std::ranges::reverse(passes);
  Value* x = step.inputs.back();
  for (const Window& pass : passes) {
    x = flow.add(direction == kPools ? "_AvgPool" : "_AvgUnpool", {x},
                 {window_attr("window", pass)});
  }
  flow.replace(step.output(), x);
}

}  // namespace

void add_pooling_ops(OpTable& table) {
  table.add({
      .name = "MaxPool",
      .inputs = {{"input", "T", kNumbers}},
      .infer =
          [](Inference& c) {
            c.output(c.dtype(0), Geometry(c.shape(0), c.attrs(), kOverChannelsToo).output);
          },
      .gradient =
          [](Backward& b) {
            b.set(0, [&] {
              return apply_op("MaxPoolGrad", {b.input(0), b.output(), b.grad()}, pool_attrs(b));
            });
          },
      .lower = lower_max_pool,
  });
  table.add(max_pool_gradient(kSpreads));
  table.add(max_pool_gradient(kPools));

  table.add({
      .name = "AvgPool",
      .inputs = {{"value", "T", kFloats}},
      .infer =
          [](Inference& c) {
            c.output(c.dtype(0), Geometry(c.shape(0), c.attrs(), kOverPixelsOnly).output);
          },
      .gradient =
          [](Backward& b) {
            b.set(0, [&] {
              return apply_op("AvgPoolGrad", {shape(b.input(0)), b.grad()}, pool_attrs(b));
            });
          },
      .lower = [](Flow& flow, Step& step) { lower_average(flow, step, kPools); },
  });
  table.add({
      .name = "AvgPoolGrad",
      .inputs = {{"orig_input_shape", "", int32}, {"grad", "T", kFloats}},
      .infer =
          [](Inference& c) {
            const Geometry geometry(c.as_shape(0), c.attrs(), kOverPixelsOnly);
            const Shape pooled = merge_gradient(c.shape(1), geometry.output);
            c.output(c.dtype(1), input_images(geometry.window, pooled[0], pooled[3]));
          },
      .gradient =
          [](Backward& b) {
            b.set(1, [&] { return apply_op("AvgPool", {b.grad()}, pool_attrs(b)); });
          },
      .lower = [](Flow& flow, Step& step) { lower_average(flow, step, kSpreads); },
  });
  add_pool_steps(table);
}

}  // namespace sluice
