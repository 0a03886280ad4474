#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>

#include "sluice/core/array.h"

// The pieces of a loop over mini-batches.
namespace sluice::io {

/// Shuffles in the same way on every platform, which `std::shuffle` doesn't promise.
class Shuffler {
 public:
  /// Without a seed, each program run shuffles differently.
  explicit Shuffler(std::optional<int64_t> seed = {});

  void shuffle(std::span<int64_t> values);

 private:
  std::mt19937_64 generator_;
};

/// Copies the given rows of `source` into `batch`, which has as many, of the same dtype and size.
void gather_rows(const Array& source, std::span<const int64_t> rows, Array& batch);

/// Room for `count` rows like those of `source`.
Array empty_rows_like(const Array& source, int64_t count);

/// Whole numbers in [0, num_classes) as one-hot float32 vectors, along a new last axis.
Array one_hot_labels(const Array& labels, int64_t num_classes);

}  // namespace sluice::io
