#include "sluice/core/kernels/updates.h"

#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/updates.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Scalars = decltype(UpdateOperands::scalars);
using simd::splat;

/// `a / b` for a positive `b` that is a square root. Both would queue for the one divider, which
/// holds Adam below the speed of the cache. A 14-bit reciprocal and one Newton step are as
/// accurate.
template <class V>
HWY_INLINE V divide_by_root(V a, V b) {
  if constexpr (HWY_TARGET <= HWY_AVX3 && std::is_same_v<hn::TFromV<V>, float>) {
    const V finite = simd::at_most(b, splat<V>(std::numeric_limits<float>::max()));
    const V reciprocal = hn::ApproximateReciprocal(finite);
    const V estimate = hn::Mul(a, reciprocal);
    return hn::MulAdd(hn::NegMulAdd(estimate, finite, a), reciprocal, estimate);
  } else {
    return hn::Div(a, b);
  }
}

// A rule holds its scalars as vectors, and its call changes one vector of each piece of state.

template <class V>
struct Descent {
  static constexpr int kStates = 1;
  HWY_INLINE explicit Descent(const Scalars& s) : rate(splat<V>(s[0])) {}

  HWY_INLINE void operator()(V gradient, V& var) const { var = hn::NegMulAdd(rate, gradient, var); }

  V rate;
};

template <class V, bool kNesterov>
struct Momentum {
  static constexpr int kStates = 2;
  HWY_INLINE explicit Momentum(const Scalars& s) : rate(splat<V>(s[0])), momentum(splat<V>(s[1])) {}

  HWY_INLINE void operator()(V gradient, V& var, V& velocity) const {
    velocity = hn::MulAdd(momentum, velocity, gradient);
    var = hn::NegMulAdd(rate, kNesterov ? hn::MulAdd(momentum, velocity, gradient) : velocity, var);
  }

  V rate, momentum;
};

/// An exponential moving average.
template <class V>
struct Average {
  HWY_INLINE explicit Average(double decay) : share(splat<V>(1 - decay)) {}
  HWY_INLINE V operator()(V average, V sample) const {
    return hn::MulAdd(hn::Sub(sample, average), share, average);
  }

  V share;
};

template <class V, bool kNesterov>
struct Adam {
  static constexpr int kStates = 3;
  HWY_INLINE explicit Adam(const Scalars& s)
      : rate(splat<V>(s[2] * std::sqrt(1 - s[1]) / (1 - s[0]))),
        first_moment(s[3]),
        second_moment(s[4]),
        epsilon(splat<V>(s[5])) {}

  HWY_INLINE void operator()(V gradient, V& var, V& m, V& v) const {
    m = first_moment(m, gradient);
    v = second_moment(v, hn::Mul(gradient, gradient));
    const V direction = kNesterov ? first_moment(m, gradient) : m;
    var = hn::NegMulAdd(rate, divide_by_root(direction, hn::Add(hn::Sqrt(v), epsilon)), var);
  }

  V rate;
  Average<V> first_moment, second_moment;
  V epsilon;
};

template <class V, bool kCentered>
struct RMSProp {
  static constexpr int kStates = kCentered ? 4 : 3;
  HWY_INLINE explicit RMSProp(const Scalars& s)
      : rate(splat<V>(s[0])), average(s[1]), momentum(splat<V>(s[2])), epsilon(splat<V>(s[3])) {}

  HWY_INLINE void operator()(V gradient, V& var, V& mean_square, V& step) const {
    mean_square = average(mean_square, hn::Mul(gradient, gradient));
    advance(gradient, mean_square, var, step);
  }
  HWY_INLINE void operator()(V gradient, V& var, V& mean, V& mean_square, V& step) const {
    mean = average(mean, gradient);
    mean_square = average(mean_square, hn::Mul(gradient, gradient));
    advance(gradient, hn::NegMulAdd(mean, mean, mean_square), var, step);
  }
  HWY_INLINE void advance(V gradient, V spread, V& var, V& step) const {
    const V scaled = divide_by_root(hn::Mul(rate, gradient), hn::Sqrt(hn::Add(spread, epsilon)));
    step = hn::MulAdd(momentum, step, scaled);
    var = hn::Sub(var, step);
  }

  V rate;
  Average<V> average;
  V momentum, epsilon;
};

template <class V, bool kAccumulates>
struct Adagrad {
  static constexpr int kStates = 2;
  HWY_INLINE explicit Adagrad(const Scalars& s) : rate(splat<V>(s[0])) {}

  HWY_INLINE void operator()(V gradient, V& var, V& accumulator) const {
    if (kAccumulates) accumulator = hn::MulAdd(gradient, gradient, accumulator);
    var = hn::NegMulAdd(rate, divide_by_root(gradient, hn::Sqrt(accumulator)), var);
  }

  V rate;
};

template <class V>
struct Adadelta {
  static constexpr int kStates = 3;
  HWY_INLINE explicit Adadelta(const Scalars& s)
      : rate(splat<V>(s[0])), average(s[1]), epsilon(splat<V>(s[2])) {}

  HWY_INLINE void operator()(V gradient, V& var, V& mean_square, V& mean_square_update) const {
    mean_square = average(mean_square, hn::Mul(gradient, gradient));
    const V ratio = hn::Div(hn::Add(mean_square_update, epsilon), hn::Add(mean_square, epsilon));
    const V update = hn::Mul(hn::Sqrt(ratio), gradient);
    mean_square_update = average(mean_square_update, hn::Mul(update, update));
    var = hn::NegMulAdd(rate, update, var);
  }

  V rate;
  Average<V> average;
  V epsilon;
};

template <class T, class Rule, size_t... kState>
HWY_INLINE void apply(const UpdateOperands& operands, int64_t first, const T* gradient,
                      int64_t count, std::index_sequence<kState...> /*states*/) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const Rule rule(operands.scalars);
  T* const state[] = {static_cast<T*>(operands.state[kState]) + first...};

  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::Vec<decltype(d)> values[] = {hn::LoadU(d, state[kState] + i)...};
    rule(hn::LoadU(d, gradient + i), values[kState]...);
    (hn::StoreU(values[kState], d, state[kState] + i), ...);
  }
  if (const int64_t rest = count - i; rest > 0) {
    hn::Vec<decltype(d)> values[] = {simd::load_partial(d, state[kState] + i, rest)...};
    rule(simd::load_partial(d, gradient + i, rest), values[kState]...);
    (simd::store_partial(values[kState], d, state[kState] + i, rest), ...);
  }
}

template <class T, class Rule>
void loop(const UpdateOperands& operands, int64_t first, const void* gradient, int64_t count) {
  apply<T, Rule>(operands, first, static_cast<const T*>(gradient), count,
                 std::make_index_sequence<Rule::kStates>());
}

template <class T>
UpdateLoop loop_of(UpdateRule rule) {
  using V = hn::Vec<hn::ScalableTag<T>>;
  switch (rule) {
    case UpdateRule::kGradientDescent:
      return loop<T, Descent<V>>;
    case UpdateRule::kMomentum:
      return loop<T, Momentum<V, false>>;
    case UpdateRule::kNesterov:
      return loop<T, Momentum<V, true>>;
    case UpdateRule::kAdam:
      return loop<T, Adam<V, false>>;
    case UpdateRule::kNesterovAdam:
      return loop<T, Adam<V, true>>;
    case UpdateRule::kRMSProp:
      return loop<T, RMSProp<V, false>>;
    case UpdateRule::kCenteredRMSProp:
      return loop<T, RMSProp<V, true>>;
    case UpdateRule::kAdagrad:
      return loop<T, Adagrad<V, true>>;
    case UpdateRule::kFrozenAdagrad:
      return loop<T, Adagrad<V, false>>;
    case UpdateRule::kAdadelta:
      return loop<T, Adadelta<V>>;
  }
  return nullptr;
}

}  // namespace

UpdateLoop choose_update_loop(UpdateRule rule, DType dtype) {
  return dtype == float32 ? loop_of<float>(rule) : loop_of<double>(rule);
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(choose_update_loop);

UpdateLoop update_loop(UpdateRule rule, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(choose_update_loop)(rule, dtype);
}

}  // namespace sluice::kernels
#endif
