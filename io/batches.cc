#include "sluice/io/batches.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sluice/core/errors.h"
#include "sluice/core/memory.h"

namespace sluice::io {

Shuffler::Shuffler(std::optional<int64_t> seed)
    : generator_(seed ? static_cast<uint64_t>(*seed) : std::random_device()()) {}

void Shuffler::shuffle(std::span<int64_t> values) {
  for (size_t left = values.size(); left > 1; --left) {
    std::swap(values[left - 1], values[generator_() % left]);
  }
}

void gather_rows(const Array& source, std::span<const int64_t> rows, Array& batch) {
  if (rows.empty()) return;
  const int64_t count = source.shape()[0];
  const size_t row_bytes = batch.nbytes() / rows.size();
  require(batch.dtype() == source.dtype() && batch.shape()[0] == std::ssize(rows) &&
              source.nbytes() == row_bytes * count,
          "can't gather ", rows.size(), " rows of ", source.dtype(), source.shape(), " into ",
          batch.dtype(), batch.shape());
  const auto [lowest, highest] = std::ranges::minmax(rows);
  require<errors::OutOfRangeError>(lowest >= 0 && highest < count, "rows ", lowest, " to ", highest,
                                   " are not all in ", source.shape());

  // Shuffled rows miss every cache, and the processor can't guess where the next one starts.
  constexpr size_t kRowsAhead = 2;
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::byte* from = source.bytes() + rows[i] * row_bytes;
    const std::byte* ahead =
        source.bytes() + rows[std::min(i + kRowsAhead, rows.size() - 1)] * row_bytes;
    std::byte* to = batch.bytes() + i * row_bytes;
    size_t at = 0;
    for (; at + kAlignment < row_bytes; at += kAlignment) {
      __builtin_prefetch(ahead + at, 0, 2);
      std::memcpy(to + at, from + at, kAlignment);
    }
    __builtin_prefetch(ahead + at, 0, 2);
    std::copy(from + at, from + row_bytes, to + at);
  }
}

Array empty_rows_like(const Array& source, int64_t count) {
  Shape shape = source.shape();
  shape.set(0, count);
  return Array::empty(source.dtype(), shape);
}

Array one_hot_labels(const Array& labels, int64_t num_classes) {
  Array result = Array::zeros(float32, labels.shape().concatenate({num_classes}));
  float* row = result.data<float>();
  for (const int64_t label : labels.to_vector<int64_t>()) {
    require(label >= 0 && label < num_classes, "the label ", label, " is outside [0, ", num_classes,
            ")");
    row[label] = 1;
    row += num_classes;
  }
  return result;
}

}  // namespace sluice::io
