// Lets one formula, such as `dy * y * (1 - y)`, serve both a vector of floats and a single number
// of any type: `Lanes` has the operators of a number, and each function here takes either.

#if defined(SLUICE_CORE_KERNELS_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_LANES_INL_H_
#undef SLUICE_CORE_KERNELS_LANES_INL_H_
#else
#define SLUICE_CORE_KERNELS_LANES_INL_H_
#endif

#include <hwy/highway.h>

#include <cmath>
#include <type_traits>

#include "sluice/core/kernels/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE::lanes {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;

inline constexpr int64_t kCount = hn::MaxLanes(Floats());

struct Lanes {
  HWY_INLINE Lanes(hn::Vec<Floats> v) : v(v) {}
  HWY_INLINE Lanes(double number) : v(hn::Set(Floats(), static_cast<float>(number))) {}

  hn::Vec<Floats> v;
};

/// What comparing `Lanes` gives.
struct Truths {
  static HWY_INLINE Truths load(const bool* from) {
    const auto bytes = hn::LoadU(Bytes(), reinterpret_cast<const uint8_t*>(from));
    const auto words = hn::PromoteTo(Words(), bytes);
    return {hn::RebindMask(Floats(), hn::Not(hn::Eq(words, hn::Zero(Words()))))};
  }
  HWY_INLINE void store(bool* to) const {
    const auto words = hn::IfThenElseZero(hn::RebindMask(Words(), mask), hn::Set(Words(), 1));
    hn::StoreU(hn::U8FromU32(words), Bytes(), reinterpret_cast<uint8_t*>(to));
  }

  hn::Mask<Floats> mask;
};

HWY_INLINE Lanes operator+(Lanes a, Lanes b) { return hn::Add(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes a, Lanes b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Lanes operator*(Lanes a, Lanes b) { return hn::Mul(a.v, b.v); }
HWY_INLINE Lanes operator/(Lanes a, Lanes b) { return hn::Div(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes a) { return hn::Neg(a.v); }
HWY_INLINE Truths operator==(Lanes a, Lanes b) { return {hn::Eq(a.v, b.v)}; }
HWY_INLINE Truths operator<(Lanes a, Lanes b) { return {hn::Lt(a.v, b.v)}; }
HWY_INLINE Truths operator<=(Lanes a, Lanes b) { return {hn::Le(a.v, b.v)}; }
HWY_INLINE Truths operator>(Lanes a, Lanes b) { return b < a; }
HWY_INLINE Truths operator>=(Lanes a, Lanes b) { return b <= a; }
HWY_INLINE Truths operator!(Truths a) { return {hn::Not(a.mask)}; }
HWY_INLINE Truths operator&&(Truths a, Truths b) { return {hn::And(a.mask, b.mask)}; }
HWY_INLINE Truths operator||(Truths a, Truths b) { return {hn::Or(a.mask, b.mask)}; }

HWY_INLINE Lanes pick(Truths c, Lanes a, Lanes b) { return hn::IfThenElse(c.mask, a.v, b.v); }
template <class A, class B>
HWY_INLINE std::common_type_t<A, B> pick(bool c, A a, B b) {
  return c ? a : b;
}

HWY_INLINE Truths is_nan(Lanes x) { return {hn::IsNaN(x.v)}; }
template <class T>
HWY_INLINE bool is_nan(T x) {
  return std::isnan(x);
}

HWY_INLINE Lanes max(Lanes a, Lanes b) { return simd::max(a.v, b.v); }
template <class T>
HWY_INLINE T max(T a, T b) {
  return a < b || is_nan(b) ? b : a;
}

HWY_INLINE Lanes min(Lanes a, Lanes b) { return simd::min(a.v, b.v); }
template <class T>
HWY_INLINE T min(T a, T b) {
  return b < a || is_nan(b) ? b : a;
}

HWY_INLINE Lanes relu(Lanes x) { return simd::relu(x.v); }
template <class T>
HWY_INLINE T relu(T x) {
  return max(x, T{0});
}

HWY_INLINE Lanes abs(Lanes x) { return hn::Abs(x.v); }
HWY_INLINE double abs(double x) { return std::abs(x); }
template <std::integral T>
HWY_INLINE T abs(T x) {
  return x > 0 ? x : static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x));
}

HWY_INLINE Lanes sigmoid(Lanes x) { return simd::sigmoid(x.v); }
HWY_INLINE double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

HWY_INLINE Lanes ceil(Lanes x) { return hn::Ceil(x.v); }
HWY_INLINE Lanes exp(Lanes x) { return simd::exp(x.v); }
HWY_INLINE Lanes expm1(Lanes x) { return simd::expm1(x.v); }
HWY_INLINE Lanes floor(Lanes x) { return hn::Floor(x.v); }
HWY_INLINE Lanes log(Lanes x) { return simd::log(x.v); }
HWY_INLINE Lanes log1p(Lanes x) { return simd::log1p(x.v); }
HWY_INLINE Lanes nearbyint(Lanes x) { return hn::Round(x.v); }
HWY_INLINE Lanes sqrt(Lanes x) { return hn::Sqrt(x.v); }
HWY_INLINE Lanes tanh(Lanes x) { return simd::tanh(x.v); }
using std::ceil, std::exp, std::expm1, std::floor, std::log, std::log1p, std::nearbyint, std::sqrt,
    std::tanh;

}  // namespace sluice::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#endif
