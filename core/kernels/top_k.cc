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
    const Signed sign = -Signed{value < 0};
    order = std::isnan(value) ? kLargest : (size ^ sign) - sign;
  } else {
    order = value;
  }
  const auto from_largest = static_cast<std::make_unsigned_t<Signed>>(order ^ kLargest);
  return Key<T>{from_largest} << 32 | static_cast<uint32_t>(index);
}

template <class T>
T value_at(const T* row, Key<T> key) {
  return row[static_cast<int32_t>(key)];
}

/// The place of the first element from `next` on that might beat `bar`, or `length`.
template <class T>
int64_t skip_losers(const T* row, int64_t next, int64_t length, T bar) {
  // Within a batch there is no branch, so that it vectorises.
  constexpr int kBatch = 16;
  for (; next + kBatch <= length; next += kBatch) {
    int losers = 0;
    for (int i = 0; i < kBatch; ++i) losers += row[next + i] <= bar;
    if (losers < kBatch) break;
  }
  while (next < length && row[next] <= bar) ++next;
  return next;
}

/// Keeps the best keys so far in order, and makes room for each candidate without a branch.
template <class T>
void select_by_insertion(const T* row, int64_t length, int64_t k, Key<T>* keys) {
  std::fill_n(keys, k, ~Key<T>{0});
  // Early elements win too often for skipping to pay.
  const int64_t all_tried = std::max<int64_t>(k, 16);
  for (int64_t next = 0; next < length; ++next) {
    if (next >= all_tried) next = skip_losers(row, next, length, value_at(row, keys[k - 1]));
    if (next == length) break;
    const Key<T> key = key_of(row[next], static_cast<int32_t>(next));
    for (int64_t i = k - 1; i > 0; --i) keys[i] = std::min(std::max(keys[i - 1], key), keys[i]);
    keys[0] = std::min(key, keys[0]);
  }
}

/// Candidates gather until there is no more room, and then all but the best are dropped.
template <class T>
void select_by_partition(const T* row, int64_t length, int64_t k, Key<T>* keys) {
  const int64_t room = std::min(length, 2 * k);
  int64_t count = 0;
  for (; count < room; ++count) keys[count] = key_of(row[count], static_cast<int32_t>(count));
  for (int64_t next = room; next < length;) {
    std::nth_element(keys, keys + k - 1, keys + count);
    const T bar = value_at(row, keys[k - 1]);
    for (count = k; count < room && next < length; ++next) {
      if (!(row[next] <= bar)) keys[count++] = key_of(row[next], static_cast<int32_t>(next));
    }
  }
  std::nth_element(keys, keys + k, keys + count);
  std::sort(keys, keys + k);
}

template <class T>
void top_k_of(const TopK& sizes, const T* row, T* values, int32_t* indices, Key<T>* keys) {
  static_assert(sizeof(Key<T>) <= top_k_scratch_bytes(1));
  constexpr int64_t kFew = 32;
  const auto select = sizes.k <= kFew ? select_by_insertion<T> : select_by_partition<T>;
  for (int64_t done = 0; done < sizes.rows; ++done, row += sizes.length) {
    select(row, sizes.length, sizes.k, keys);
    for (int64_t i = 0; i < sizes.k; ++i) {
      *indices++ = static_cast<int32_t>(keys[i]);
      *values++ = value_at(row, keys[i]);
    }
  }
}

}  // namespace

void top_k(DType dtype, const TopK& sizes, const void* in, void* values, int32_t* indices,
           void* scratch) {
  if (sizes.k == 0) return;
  visit_numbers(dtype, [&]<class T>() {
    top_k_of(sizes, static_cast<const T*>(in), static_cast<T*>(values), indices,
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
