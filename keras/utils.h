#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "sluice/io/mnist.h"

namespace sluice::keras {
namespace utils {

/// Class numbers as one-hot float32 vectors. By default the largest number is the last class.
Array to_categorical(const Array& y, std::optional<int64_t> num_classes = {});

/// Counts as int64 [classes, classes], with a row for each label and a column for each prediction.
Array confusion_matrix(const Array& labels, const Array& predictions);

}  // namespace utils

namespace datasets::mnist {

/// Reads a folder or an .npz file as `io::load_mnist` does, downloading what is missing:
///
///     auto [train, test] = keras::datasets::mnist::load_data();
///     auto [x_train, y_train] = train;
io::MnistFiles load_data(const std::filesystem::path& path = {},
                         const io::MnistSource& source = {});

}  // namespace datasets::mnist
}  // namespace sluice::keras
