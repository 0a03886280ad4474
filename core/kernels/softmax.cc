#include "sluice/core/kernels/softmax.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/softmax.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

/// The processor's own maximum. It may lose a NaN, which reaches the sum of the row all the same.
struct Largest : fold::Max {
  static double of(double a, double b) { return std::max(a, b); }
  template <class V>
  static V of(V a, V b) {
    return hn::Max(a, b);
  }
};

constexpr int64_t kMaxRows = 64;
constexpr int64_t kElementsInCache = 2048;

/// Takes each stage through a few rows before the next. Short rows then don't wait for their own
/// results, and their exponentials, logarithms and reciprocals share vectors.
template <class T>
HWY_FLATTEN void softmax_of_block(const SoftmaxRows& job, int64_t first, int64_t rows) {
  const hn::ScalableTag<T> d;
  const int64_t classes = job.classes;
  const T* logits = static_cast<const T*>(job.logits) + first * classes;
  T* out = static_cast<T*>(job.out) + first * classes;
  const bool are_short = fold::are_short_rows<T>(rows, classes);
  const auto for_whole_block = [&](const auto& body) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      for_each_vector<T>({0, classes}, [&](int64_t i, auto lanes)
                                           HWY_ATTR { body(row, row * classes + i, lanes); });
    }
  };
  const auto fold_each_row = [&]<class Op>(Op, T* results, const auto& body) HWY_ATTR {
    const auto term = [&](int64_t row, int64_t i, auto lanes)
                          HWY_ATTR { return body(row, row * classes + i, lanes); };
    if (are_short) {
      return fold::short_rows<Op, T>(rows, classes, term,
                                     [&](int64_t row, auto folded, auto lanes)
                                         HWY_ATTR { lanes.store(folded, results + row); });
    }
    for (int64_t row = 0; row < rows; ++row) {
      results[row] = fold::row<Op, T>(
          classes, [&](int64_t i, auto lanes) HWY_ATTR { return term(row, i, lanes); });
    }
  };

  T largest[kMaxRows], inverse_sum[kMaxRows], log_sum[kMaxRows];
  const auto shifted = [&](int64_t row, int64_t at, auto lanes)
                           HWY_ATTR { return lanes.load(logits + at) - hn::Set(d, largest[row]); };
  fold_each_row(Largest(), largest,
                [&](int64_t, int64_t at, auto lanes) HWY_ATTR { return lanes.load(logits + at); });

  // A load that overlaps the masked store before it stalls, so results don't go where these lie.
  HWY_ALIGN T own_powers[kElementsInCache];
  T* powers = rows * classes <= kElementsInCache ? own_powers : out;
  const bool shares_vectors = are_short && classes % fold::kLanes<T> != 0;
  if (shares_vectors) {
    for_whole_block([&](int64_t row, int64_t at, auto lanes)
                        HWY_ATTR { lanes.store(shifted(row, at, lanes), powers + at); });
    for_each_vector<T>({0, rows * classes}, [&](int64_t at, auto lanes) HWY_ATTR {
      lanes.store(simd::exp(lanes.load(powers + at)), powers + at);
    });
    fold_each_row(fold::Sum(), log_sum, [&](int64_t, int64_t at, auto lanes) HWY_ATTR {
      return lanes.load(powers + at);
    });
  } else {
    fold_each_row(fold::Sum(), log_sum, [&](int64_t row, int64_t at, auto lanes) HWY_ATTR {
      const auto power = simd::exp(shifted(row, at, lanes));
      lanes.store(power, powers + at);
      return power;
    });
  }
  for_each_vector<T>({0, rows}, [&](int64_t row, auto lanes) HWY_ATTR {
    const auto sum = lanes.load(log_sum + row);
    hn::StoreU(hn::Set(d, 1) / sum, d, inverse_sum + row);
    if (job.result != SoftmaxRows::kProbabilities) hn::StoreU(simd::log(sum), d, log_sum + row);
  });

  if (job.result == SoftmaxRows::kLogProbabilities) {
    return for_whole_block([&](int64_t row, int64_t at, auto lanes) HWY_ATTR {
      lanes.store(shifted(row, at, lanes) - hn::Set(d, log_sum[row]), out + at);
    });
  }
  const T* labels = job.labels ? static_cast<const T*>(job.labels) + first * classes : nullptr;
  T* losses = job.losses ? static_cast<T*>(job.losses) + first : nullptr;
  if (job.result == SoftmaxRows::kCrossEntropy) {
    fold_each_row(fold::Sum(), losses, [&](int64_t row, int64_t at, auto lanes) HWY_ATTR {
      return lanes.load(labels + at) * (hn::Set(d, log_sum[row]) - shifted(row, at, lanes));
    });
  } else if (job.result == SoftmaxRows::kSparseCrossEntropy) {
    for (int64_t row = 0; row < rows; ++row) {
      losses[row] = log_sum[row] - (losses[row] - largest[row]);
    }
  }

  for_whole_block([&](int64_t row, int64_t at, auto lanes) HWY_ATTR {
    const auto probability = lanes.load(powers + at) * hn::Set(d, inverse_sum[row]);
    lanes.store(labels ? probability - lanes.load(labels + at) : probability, out + at);
  });
}

void softmax_of_rows(const SoftmaxRows& job, int64_t first, int64_t last) {
  const int64_t block =
      std::clamp<int64_t>(kElementsInCache / std::max<int64_t>(job.classes, 1), 1, kMaxRows);
  const auto compute = job.dtype == float32 ? softmax_of_block<float> : softmax_of_block<double>;
  for (int64_t row = first; row < last; row += block) {
    compute(job, row, std::min(block, last - row));
  }
}

}  // namespace
}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(softmax_of_rows);

void softmax(const SoftmaxRows& rows, int64_t first, int64_t last) {
  HWY_DYNAMIC_DISPATCH(softmax_of_rows)(rows, first, last);
}

}  // namespace sluice::kernels
#endif
