#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/graph/input.h"

// Images are NHWC, and `size` is `{height, width}`.
namespace sluice::image {

struct ResizeOptions {
  /// Maps the centres of the corner pixels onto each other.
  bool align_corners = false;
  std::string name{};
  /// Maps the outer edges onto each other, as TensorFlow 2 does.
  bool half_pixel_centers = false;
};
/// The result is float32.
Tensor resize_bilinear(const Input& images, const Input& size, const ResizeOptions& options = {});
Tensor resize_nearest_neighbor(const Input& images, const Input& size,
                               const ResizeOptions& options = {});

enum class ResizeMethod { BILINEAR, NEAREST_NEIGHBOR };
struct ResizeImagesOptions {
  ResizeMethod method = ResizeMethod::BILINEAR;
  bool align_corners = false;
  std::string name{};
};
/// Each of these takes a batch or a single image.
Tensor resize_images(const Input& images, const Input& size,
                     const ResizeImagesOptions& options = {});
Tensor flip_left_right(const Input& images);
Tensor flip_up_down(const Input& images);
/// Flips each image, or doesn't, with equal chances.
Tensor random_flip_left_right(const Input& images, std::optional<int64_t> seed = {});

}  // namespace sluice::image
