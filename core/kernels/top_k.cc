#include "sluice/core/kernels/top_k.h"

#include <algorithm>
#include <cmath>

namespace sluice::kernels {
namespace {

template <class T>
struct Ranked {
  /// Whether this one goes first.
  bool operator<(const Ranked& other) const {
    if (value > other.value) return true;
    if (value < other.value) return false;
    const bool is_nan = value != value;
    return is_nan == (other.value != other.value) ? index < other.index : is_nan;
  }

  T value;
  int32_t index;
};

}  // namespace

void top_k(DType dtype, const void* row, int64_t length, int64_t k, void* values, int32_t* indices,
           void* scratch) {
  visit_numbers(dtype, [&]<class T>() {
    static_assert(sizeof(Ranked<T>) <= top_k_scratch_bytes(1));
    auto* ranked = static_cast<Ranked<T>*>(scratch);
    for (int32_t i = 0; i < length; ++i) ranked[i] = {static_cast<const T*>(row)[i], i};
    // A heap is quick while most elements lose to its top at the first comparison.
    if (8 * k < length) {
      std::partial_sort(ranked, ranked + k, ranked + length);
    } else {
      std::sort(ranked, ranked + length);
    }
    for (int64_t i = 0; i < k; ++i) {
      static_cast<T*>(values)[i] = ranked[i].value;
      indices[i] = ranked[i].index;
    }
  });
}

bool is_in_top_k(const float* scores, int64_t length, int64_t target, int64_t k) {
  const float to_beat = scores[target];
  return std::all_of(scores, scores + length, [](float score) { return std::isfinite(score); }) &&
         std::count_if(scores, scores + length, [=](float score) { return score > to_beat; }) < k;
}

}  // namespace sluice::kernels
