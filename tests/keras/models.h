#pragma once

#include <cmath>

#include "sluice/keras/sequential.h"
#include "sluice/keras/utils.h"
#include "support/testing.h"

namespace keras = sluice::keras;

namespace sluice::testing {

/// Six images of 6 by 6 by 1, which Python makes as `sin(arange(216) ** 2).reshape(6, 6, 6, 1)`.
inline Array small_images() {
  Array images = Array::empty(float32, {6, 6, 6, 1});
  for (int i = 0; i < 216; ++i) images.data<float>()[i] = static_cast<float>(std::sin(i * i));
  return images;
}

inline Array small_labels() { return {0, 1, 2, 2, 1, 0}; }

/// Every kind of layer.
inline keras::Sequential every_layer(double dropout = 0.25, int64_t seed = 1) {
  using namespace keras::layers;
  return keras::Sequential(
      {Conv2D(4, {3, 2}, {.padding = "same", .use_bias = false, .input_shape = {6, 6, 1}}),
       BatchNormalization({.momentum = 0.5}), keras::layers::Activation("relu"),
       MaxPooling2D({2, 2}), AveragePooling2D(2, {.strides = 1}), Flatten(),
       Dense(12, {.activation = "tanh", .kernel_regularizer = keras::regularizers::l2(0.01)}),
       Dropout(dropout), Reshape({2, -1, 3}), GlobalAveragePooling2D(),
       Dense(3, {.activation = "softmax"})},
      {.seed = seed});
}

}  // namespace sluice::testing
