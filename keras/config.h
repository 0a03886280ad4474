#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/keras/sequential.h"

// The JSON texts in which Keras's files describe a model and its training.
namespace sluice::keras::detail {

struct Architecture {
  std::string name;
  /// Of one example.
  Shape input_shape = Shape::unknown();
  std::vector<Layer> layers;
  /// What the file asks for in training and we lack, such as a constraint on weights.
  std::string unsupported_in_training{};
};

std::string write_architecture(const Architecture& architecture);
Architecture read_architecture(const std::string& json);

/// Nothing if a part has no name in Keras.
std::optional<std::string> write_training_config(const CompileOptions& options);
CompileOptions read_training_config(const std::string& json);

}  // namespace sluice::keras::detail
