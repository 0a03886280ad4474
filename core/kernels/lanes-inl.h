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
#include <numbers>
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

/// The sine of `x` plus `quarters` right angles.
HWY_INLINE Lanes turned_sine(Lanes x, int quarters) {
  const hn::RebindToSigned<Floats> ints;
  const Lanes n = hn::Round((x * (2 / std::numbers::pi)).v);
  // π/2 in parts, of which all but the last are short enough to give exact products.
  const Lanes r = x - n * 0x1.92p0 - n * 0x1.fb4p-12 - n * 0x1.444p-24 - n * 0x1.68c234p-39;
  const Lanes r2 = r * r;
  const Lanes sine =
      r + r * r2 * simd::polynomial(r2.v, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880);
  const Lanes cosine =
      simd::polynomial(r2.v, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800);
  const auto quadrant = hn::Add(hn::ConvertTo(ints, n.v), hn::Set(ints, quarters));
  const auto has_bit = [&](int bit) HWY_ATTR {
    return Truths{hn::RebindMask(Floats(), hn::TestBit(quadrant, hn::Set(ints, bit)))};
  };
  const Lanes size = pick(has_bit(1), cosine, sine);
  const Lanes result = pick(has_bit(2), -size, size);

  // Past this the products are no longer exact, and the C library takes over.
  const Truths is_near = abs(x) < 8192;
  if (hn::AllTrue(Floats(), is_near.mask)) return result;
  HWY_ALIGN float far[kCount];
  hn::Store(x.v, Floats(), far);
  for (float& angle : far) angle = quarters == 0 ? std::sin(angle) : std::cos(angle);
  return pick(is_near, result, hn::Load(Floats(), far));
}

HWY_INLINE Lanes sin(Lanes x) { return turned_sine(x, 0); }
HWY_INLINE Lanes cos(Lanes x) { return turned_sine(x, 1); }

/// The polynomials are least-squares fits: to erf(x) / x - 1 up to 1, and to log erfc(x) beyond.
HWY_INLINE Lanes erf(Lanes x) {
  const Lanes size = simd::at_most(abs(x).v, Lanes(4).v);
  const Lanes near =
      size + size * simd::polynomial((size * size).v, 0.128379167, -0.376126299, 0.112836257,
                                     -0.0268554009, 0.00519122194, -0.000803488426, 7.93363784e-05);
  const Lanes log_rest = simd::polynomial((size - 1).v, -1.84960563, -2.63895701, -0.843242971,
                                          -0.0409731076, 0.00896119349, -0.00112474909);
  return hn::CopySignToAbs(pick(size < 1, near, 1 - Lanes(simd::exp(log_rest.v))).v, x.v);
}

HWY_INLINE Lanes ceil(Lanes x) { return hn::Ceil(x.v); }
HWY_INLINE Lanes exp(Lanes x) { return simd::exp(x.v); }
HWY_INLINE Lanes expm1(Lanes x) { return simd::expm1(x.v); }
HWY_INLINE Lanes floor(Lanes x) { return hn::Floor(x.v); }
HWY_INLINE Lanes log(Lanes x) { return simd::log(x.v); }
HWY_INLINE Lanes log1p(Lanes x) { return simd::log1p(x.v); }
HWY_INLINE Lanes nearbyint(Lanes x) { return hn::Round(x.v); }
HWY_INLINE Lanes sqrt(Lanes x) { return hn::Sqrt(x.v); }
HWY_INLINE Lanes tanh(Lanes x) { return simd::tanh(x.v); }
using std::ceil, std::cos, std::erf, std::exp, std::expm1, std::floor, std::log, std::log1p,
    std::nearbyint, std::sin, std::sqrt, std::tanh;

}  // namespace sluice::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#endif
