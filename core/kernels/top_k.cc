#include "sluice/core/kernels/top_k.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

namespace sluice::kernels {
namespace {

__extension__ using Uint128 = unsigned __int128;

/// An element's index under the bits of its value, arranged so that the best element is the least.
template <class T>
using Key = std::conditional_t<sizeof(T) <= 4, uint64_t, Uint128>;

template <class T>
Key<T> key_of(T value, int32_t index) {
  using Signed = std::conditional_t<sizeof(T) <= 4, int32_t, int64_t>;
  constexpr Signed kLargest = std::numeric_limits<Signed>::max();
  Signed order = 0;
  if constexpr (std::is_floating_point_v<T>) {
    const auto size = std::bit_cast<Signed>(std::abs(value));
    order = std::isnan(value) ? kLargest : (value < 0 ? -size : size);
  } else {
    order = value;
  }
  const auto from_largest = static_cast<std::make_unsigned_t<Signed>>(order ^ kLargest);
  return Key<T>{from_largest} << 32 | static_cast<uint32_t>(index);
}

template <class T>
void top_k_of(const T* row, int64_t length, int64_t k, T* values, int32_t* indices, Key<T>* keys) {
  static_assert(sizeof(Key<T>) <= top_k_scratch_bytes(1));
  const auto index_of = [](Key<T> key) { return static_cast<int32_t>(key); };
  // Candidates gather until there is no more room, and then all but the best are dropped.
  const int64_t room = std::min(length, 2 * k + 16);
  int64_t count = 0;
  for (; count < room; ++count) keys[count] = key_of(row[count], static_cast<int32_t>(count));
  for (int64_t next = room; next < length;) {
    std::nth_element(keys, keys + k - 1, keys + count);
    // Most elements lose to the last of the best so far, and need no key.
    const T to_beat = row[index_of(keys[k - 1])];
    for (count = k; count < room && next < length; ++next) {
      if (!(row[next] <= to_beat)) keys[count++] = key_of(row[next], static_cast<int32_t>(next));
    }
  }
  std::nth_element(keys, keys + k, keys + count);
  std::sort(keys, keys + k);
  std::transform(keys, keys + k, indices, index_of);
  for (int64_t i = 0; i < k; ++i) values[i] = row[indices[i]];
}

}  // namespace

void top_k(DType dtype, const void* row, int64_t length, int64_t k, void* values, int32_t* indices,
           void* scratch) {
  if (k == 0) return;
  visit_numbers(dtype, [&]<class T>() {
    top_k_of(static_cast<const T*>(row), length, k, static_cast<T*>(values), indices,
             static_cast<Key<T>*>(scratch));
  });
}

bool is_in_top_k(const float* scores, int64_t length, int64_t target, int64_t k) {
  const float to_beat = scores[target];
  // Most targets that lose do so early. Within a batch there is no branch, so that it vectorises.
  constexpr int kBatch = 32;
  int64_t higher = 0;
  const auto passes = [&](const float* batch, auto count) {
    int wins = 0;
    int finite = 0;
    for (int i = 0; i < count; ++i) {
      wins += batch[i] > to_beat;
      finite += std::abs(batch[i]) <= std::numeric_limits<float>::max();
    }
    higher += wins;
    return finite == count && higher < k;
  };
  for (; length >= kBatch; length -= kBatch, scores += kBatch) {
    if (!passes(scores, std::integral_constant<int, kBatch>())) return false;
  }
  return passes(scores, static_cast<int>(length));
}

}  // namespace sluice::kernels
