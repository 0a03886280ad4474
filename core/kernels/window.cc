#include "sluice/core/kernels/window.h"

#include "sluice/core/memory.h"

namespace sluice::kernels {
namespace {

// The indices below `count` whose multiples of `step` lie in [low, high].
Range multiples_between(int64_t low, int64_t high, int64_t step, int64_t count) {
  const int64_t begin = std::min(count, ceil_div(std::max<int64_t>(low, 0), step));
  return {begin, high < 0 ? begin : std::clamp(high / step + 1, begin, count)};
}

Span span_of(const WindowAxis& axis, int64_t output) {
  Span span{.first_output = output, .outputs = 1};
  const int64_t start = axis.position(output);
  const Range inside =
      multiples_between(-start, (axis.input - 1) * axis.spacing - start, axis.dilation, axis.size);
  for (int64_t tap = inside.begin; tap < inside.end; ++tap) {
    const int64_t position = axis.position(output, tap);
    if (position % axis.spacing != 0 || span.taps++ > 0) continue;
    span.first_tap = tap;
    span.first_input = position / axis.spacing;
  }
  return span;
}

}  // namespace

WindowAxis WindowAxis::transposed() const {
  return {.input = output,
          .output = input,
          .size = size,
          .stride = spacing,
          .dilation = dilation,
          .padding = extent() - 1 - padding,
          .spacing = stride};
}

Range WindowAxis::inputs_for(Range outputs) const {
  return multiples_between(position(outputs.begin), position(outputs.end - 1, size - 1), spacing,
                           input);
}

Range WindowAxis::outputs_with(int64_t tap) const {
  return multiples_between(-position(0, tap), input - 1 - position(0, tap), stride, output);
}

WindowAxis WindowAxis::crop(Range inputs, Range outputs) const {
  WindowAxis part = *this;
  part.input = inputs.size();
  part.output = outputs.size();
  part.padding += inputs.begin * spacing - outputs.begin * stride;
  return part;
}

std::vector<Span> WindowAxis::spans() const {
  std::vector<Span> all;
  for (int64_t phase = 0; phase < std::min(spacing, output); ++phase) {
    for (int64_t index = phase; index < output; index += spacing) {
      const Span span = span_of(*this, index);
      if (index > phase && span.first_tap == all.back().first_tap && span.taps == all.back().taps) {
        ++all.back().outputs;
      } else {
        all.push_back(span);
      }
    }
  }
  return all;
}

}  // namespace sluice::kernels
