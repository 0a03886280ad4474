#pragma once

#include <string_view>
#include <vector>

#include "sluice/core/kernels/window.h"
#include "sluice/graph/attrs.h"

// From TensorFlow's attributes to the windows that kernels take.
namespace sluice {

/// The attribute `name`, which has four positive numbers; ones if it is absent and `optional`.
std::vector<int64_t> four_sizes(const Attrs& attrs, std::string_view name, bool optional = false);

/// How a window of `rows` by `columns` taps slides over `images`, given the attributes `strides`,
/// `padding`, `explicit_paddings`, `dilations` and `data_format`, which it checks. An axis whose
/// input or taps are `None` has an output of `None`.
kernels::Window window_over(const Shape& images, int64_t rows, int64_t columns, const Attrs& attrs);

/// The images on either side of a window.
inline Shape input_images(const kernels::Window& window, int64_t batch, int64_t channels) {
  return {batch, window.rows.input, window.columns.input, channels};
}
inline Shape output_images(const kernels::Window& window, int64_t batch, int64_t channels) {
  return {batch, window.rows.output, window.columns.output, channels};
}

/// Checks that `gradient` can be that of a result of shape `result`, and gives what both know.
Shape merge_gradient(const Shape& gradient, const Shape& result);

/// How a planner-only op records a window, and reads it back.
Attr window_attr(std::string_view name, const kernels::Window& window);
kernels::Window window_in(const Attrs& attrs, std::string_view name = "window");

}  // namespace sluice
