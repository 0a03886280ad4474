#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "sluice/core/workers.h"

namespace sluice::kernels {

/// Reads int32 or int64 elements alike.
struct IndexReader {
  int64_t operator[](int64_t i) const {
    return is_wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }

  const void* data;
  bool is_wide;
};

/// The place of the first of `count` indices that is outside [0, limit), or -1.
int64_t find_bad_index(IndexReader indices, int64_t count, int64_t limit);

/// `out[b, t, i] = params[b, t, indices[b, i]]`, each of which is a row of bytes.
struct GatherSizes {
  int64_t batches;
  int64_t tables;
  int64_t rows;
  int64_t picks;
  int64_t row_bytes;
};
/// The indices must be in range.
void gather_rows(const GatherSizes& sizes, const std::byte* params, IndexReader indices,
                 std::byte* out, Workers& workers);

/// Adds row `i` of `updates`, times `sign`, to a row of `table`. For rows of less than a cache
/// line, which are worth neither a call nor a vector. Integers wrap.
template <class T>
struct ShortRowAdder {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

  void operator()(int64_t row, int64_t i) const {
    for (int64_t j = 0; j < row_size; ++j) {
      T& sum = table[row * row_size + j];
      sum = static_cast<T>(sum + sign * updates[i * row_size + j]);
    }
  }

  T* table;
  const T* updates;
  int64_t row_size;
  Wrapping sign = 1;
};

}  // namespace sluice::kernels
