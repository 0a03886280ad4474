// Lets one formula, such as `dy * y * (1 - y)`, serve both a vector of floats and a single
// integer: `Lanes` has the operators of a number, and the simple functions here take either.

#if defined(SLUICE_CORE_KERNELS_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_LANES_INL_H_
#undef SLUICE_CORE_KERNELS_LANES_INL_H_
#else
#define SLUICE_CORE_KERNELS_LANES_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <concepts>
#include <limits>
#include <numbers>
#include <type_traits>

#include "sluice/core/kernels/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE::lanes {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr int64_t kCount = hn::MaxLanes(hn::ScalableTag<T>());

/// What comparing `Lanes` gives.
template <class T>
struct Truths {
  using Tag = hn::ScalableTag<T>;
  using Words = hn::RebindToUnsigned<Tag>;

  HWY_INLINE Truths operator!() const { return {hn::Not(mask)}; }
  HWY_INLINE Truths operator&&(Truths other) const { return {hn::And(mask, other.mask)}; }
  HWY_INLINE Truths operator||(Truths other) const { return {hn::Or(mask, other.mask)}; }
  HWY_INLINE bool all() const { return hn::AllTrue(Tag(), mask); }

  HWY_INLINE void store(bool* to) const {
    const hn::Rebind<uint8_t, Tag> bytes;
    const auto words = hn::IfThenElseZero(hn::RebindMask(Words(), mask), hn::Set(Words(), 1));
    hn::StoreU(hn::TruncateTo(bytes, words), bytes, reinterpret_cast<uint8_t*>(to));
  }

  hn::Mask<Tag> mask;
};

/// A vector of floats or doubles.
template <class T>
struct Lanes {
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;

  HWY_INLINE Lanes(Vector v) : v(v) {}
  HWY_INLINE Lanes(double number) : v(simd::splat<Vector>(number)) {}

  HWY_INLINE Lanes operator-() const { return hn::Neg(v); }
  HWY_INLINE Lanes operator+(Lanes other) const { return hn::Add(v, other.v); }
  HWY_INLINE Lanes operator-(Lanes other) const { return hn::Sub(v, other.v); }
  HWY_INLINE Lanes operator*(Lanes other) const { return hn::Mul(v, other.v); }
  HWY_INLINE Lanes operator/(Lanes other) const { return hn::Div(v, other.v); }
  HWY_INLINE Truths<T> operator==(Lanes other) const { return {hn::Eq(v, other.v)}; }
  HWY_INLINE Truths<T> operator<(Lanes other) const { return {hn::Lt(v, other.v)}; }
  HWY_INLINE Truths<T> operator<=(Lanes other) const { return {hn::Le(v, other.v)}; }
  HWY_INLINE Truths<T> operator>(Lanes other) const { return other < *this; }
  HWY_INLINE Truths<T> operator>=(Lanes other) const { return other <= *this; }

  Vector v;
};

/// An argument that may also be a number.
template <class T>
using Either = std::type_identity_t<Lanes<T>>;

// clang-format off
template <class T> HWY_INLINE Lanes<T> operator+(double a, Lanes<T> b) { return Lanes<T>(a) + b; }
template <class T> HWY_INLINE Lanes<T> operator-(double a, Lanes<T> b) { return Lanes<T>(a) - b; }
template <class T> HWY_INLINE Lanes<T> operator*(double a, Lanes<T> b) { return Lanes<T>(a) * b; }
template <class T> HWY_INLINE Lanes<T> operator/(double a, Lanes<T> b) { return Lanes<T>(a) / b; }

template <class T> HWY_INLINE Truths<T> is_nan(Lanes<T> x) { return {hn::IsNaN(x.v)}; }
template <class T> HWY_INLINE Lanes<T> max(Lanes<T> a, Lanes<T> b) { return simd::max(a.v, b.v); }
template <class T> HWY_INLINE Lanes<T> min(Lanes<T> a, Lanes<T> b) { return simd::min(a.v, b.v); }
template <class T> HWY_INLINE Lanes<T> abs(Lanes<T> x) { return hn::Abs(x.v); }
template <class T> HWY_INLINE Lanes<T> ceil(Lanes<T> x) { return hn::Ceil(x.v); }
template <class T> HWY_INLINE Lanes<T> exp(Lanes<T> x) { return simd::exp(x.v); }
template <class T> HWY_INLINE Lanes<T> expm1(Lanes<T> x) { return simd::expm1(x.v); }
template <class T> HWY_INLINE Lanes<T> floor(Lanes<T> x) { return hn::Floor(x.v); }
template <class T> HWY_INLINE Lanes<T> log(Lanes<T> x) { return simd::log(x.v); }
template <class T> HWY_INLINE Lanes<T> log1p(Lanes<T> x) { return simd::log1p(x.v); }
template <class T> HWY_INLINE Lanes<T> nearbyint(Lanes<T> x) { return hn::Round(x.v); }
template <class T> HWY_INLINE Lanes<T> relu(Lanes<T> x) { return simd::relu(x.v); }
template <class T> HWY_INLINE Lanes<T> sigmoid(Lanes<T> x) { return simd::sigmoid(x.v); }
template <class T> HWY_INLINE Lanes<T> sqrt(Lanes<T> x) { return hn::Sqrt(x.v); }
template <class T> HWY_INLINE Lanes<T> tanh(Lanes<T> x) { return simd::tanh(x.v); }

template <std::integral T> HWY_INLINE bool is_nan(T /*x*/) { return false; }
template <std::integral T> HWY_INLINE T max(T a, T b) { return a < b ? b : a; }
template <std::integral T> HWY_INLINE T min(T a, T b) { return b < a ? b : a; }
template <std::integral T> HWY_INLINE T relu(T x) { return max(x, T{0}); }
// clang-format on

template <std::integral T>
HWY_INLINE T abs(T x) {
  return x > 0 ? x : static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x));
}

template <class T>
HWY_INLINE Lanes<T> pick(Truths<T> c, Either<T> a, Either<T> b) {
  return hn::IfThenElse(c.mask, a.v, b.v);
}
template <class A, class B>
HWY_INLINE std::common_type_t<A, B> pick(bool c, A a, B b) {
  return c ? a : b;
}

/// `size`, which is not negative, with the sign of `x`.
template <class T>
HWY_INLINE Lanes<T> with_sign_of(Lanes<T> x, Either<T> size) {
  return hn::CopySignToAbs(size.v, x.v);
}

/// Calls a function of numbers on one lane after another.
template <class T, class Function>
HWY_NOINLINE Lanes<T> lane_by_lane(Function function, Lanes<T> x, Either<T> y = 0) {
  const hn::ScalableTag<T> d;
  HWY_ALIGN T xs[kCount<T>];
  HWY_ALIGN T ys[kCount<T>];
  hn::Store(x.v, d, xs);
  hn::Store(y.v, d, ys);
  for (int64_t i = 0; i < kCount<T>; ++i) xs[i] = function(xs[i], ys[i]);
  return hn::Load(d, xs);
}

/// Computes `formula(x, y)` in float64.
template <class Formula>
HWY_INLINE Lanes<float> widened(Lanes<float> x, Lanes<float> y, const Formula& formula) {
  const hn::ScalableTag<float> d;
  const hn::Half<decltype(d)> half;
  const hn::ScalableTag<double> wide;
  const auto of = [&](auto a, auto b) HWY_ATTR {
    return hn::DemoteTo(half, formula(hn::PromoteTo(wide, a), hn::PromoteTo(wide, b)).v);
  };
  return hn::Combine(d, of(hn::UpperHalf(half, x.v), hn::UpperHalf(half, y.v)),
                     of(hn::LowerHalf(half, x.v), hn::LowerHalf(half, y.v)));
}

constexpr double alternating(int n) { return n % 2 == 0 ? 1 : -1; }
constexpr double sin_coefficient(int n) {
  return alternating(n) * simd::exp_coefficient(2 * n + 1);
}
constexpr double cos_coefficient(int n) { return alternating(n) * simd::exp_coefficient(2 * n); }
constexpr double atan_coefficient(int n) { return alternating(n) / (2 * n + 1); }
constexpr double erf_coefficient(int n) {
  return 2 * std::numbers::inv_sqrtpi * atan_coefficient(n) * simd::exp_coefficient(n);
}

constexpr double central_binomial_share(int n) {
  return n == 0 ? 1 : central_binomial_share(n - 1) * (2 * n - 1) / (2 * n);
}
constexpr double asin_coefficient(int n) { return central_binomial_share(n) / (2 * n + 1); }

/// The sine of `x` plus `quarters` right angles.
template <class T>
HWY_INLINE Lanes<T> turned_sine(Lanes<T> x, int quarters) {
  constexpr bool kIsSingle = std::same_as<T, float>;
  const hn::ScalableTag<T> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const Lanes<T> n = nearbyint(x * (2 / std::numbers::pi));
  // π/2 in parts. Those of float64 but the last are short enough to give exact products, and those
  // of float32 rely on a fused multiply-add.
  constexpr std::array kParts =
      kIsSingle ? std::array{0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50}
                : std::array{0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69};
  const auto reduced = [&](Lanes<T> angle, int part) HWY_ATTR {
    return hn::NegMulAdd(n.v, Lanes<T>(kParts[part]).v, angle.v);
  };
  const Lanes<T> r = reduced(reduced(reduced(x, 0), 1), 2);
  const Lanes<T> r2 = r * r;
  const Lanes<T> sine = r + r * r2 * simd::series<sin_coefficient, kIsSingle ? 5 : 9, 1>(r2.v);
  const Lanes<T> cosine = simd::series<cos_coefficient, kIsSingle ? 6 : 9>(r2.v);
  const auto quadrant = hn::Add(hn::ConvertTo(ints, n.v), hn::Set(ints, quarters));
  const auto has_bit = [&](int bit) HWY_ATTR {
    return Truths<T>{hn::RebindMask(d, hn::TestBit(quadrant, hn::Set(ints, bit)))};
  };
  const Lanes<T> size = pick(has_bit(1), cosine, sine);
  const Lanes<T> result = pick(has_bit(2), -size, size);

  // Past this that loses digits, and float64 or the C library takes over.
  const Truths<T> is_near = abs(x) < (kIsSingle ? HWY_NATIVE_FMA * 0x1p17 : 0x1p20);
  if (is_near.all()) return result;
  if constexpr (kIsSingle) {
    const auto precise = [=](Lanes<double> angle, Lanes<double>)
                             HWY_ATTR { return turned_sine(angle, quarters); };
    return pick(is_near, result, widened(x, x, precise));
  } else {
    const auto library = [=](T angle, T) {
      return quarters == 0 ? std::sin(angle) : std::cos(angle);
    };
    return pick(is_near, result, lane_by_lane(library, x));
  }
}

template <class T>
HWY_INLINE Lanes<T> atan(Lanes<T> x) {
  // Turning by none, one or two eighths of a circle leaves a tangent of at most √2 - 1.
  const Lanes<T> size = abs(x);
  const Truths<T> is_flat = size < std::numbers::sqrt2 - 1;
  const Truths<T> is_steep = size > std::numbers::sqrt2 + 1;
  const Lanes<T> t = pick(is_flat, size, pick(is_steep, -1, size - 1)) /
                     pick(is_flat, 1, pick(is_steep, size, size + 1));
  const Lanes<T> turn =
      pick(is_flat, 0, pick(is_steep, std::numbers::pi / 2, std::numbers::pi / 4));
  constexpr int kTerms = std::same_as<T, float> ? 9 : 20;
  return with_sign_of(x, turn + t * simd::series<atan_coefficient, kTerms>((t * t).v));
}

/// `asin(|x|)` up to a half, and `acos(|x|) / 2` beyond, where that series converges faster.
template <class T>
HWY_INLINE Lanes<T> small_arc(Lanes<T> x) {
  const Lanes<T> size = abs(x);
  const Lanes<T> square = pick(size > 0.5, 0.5 - size * 0.5, size * size);
  const Lanes<T> sine = pick(size > 0.5, sqrt(square), size);
  constexpr int kTerms = std::same_as<T, float> ? 10 : 24;
  return sine + sine * square * simd::series<asin_coefficient, kTerms, 1>(square.v);
}

template <class T>
HWY_INLINE Lanes<T> asin(Lanes<T> x) {
  const Lanes<T> arc = small_arc(x);
  return with_sign_of(x, pick(abs(x) > 0.5, std::numbers::pi / 2 - 2 * arc, arc));
}

template <class T>
HWY_INLINE Lanes<T> acos(Lanes<T> x) {
  const Lanes<T> arc = small_arc(x);
  const Lanes<T> outer = pick(x < 0, std::numbers::pi - 2 * arc, 2 * arc);
  return pick(abs(x) > 0.5, outer, std::numbers::pi / 2 - with_sign_of(x, arc));
}

/// The angle of the point (x, y).
template <class T>
HWY_INLINE Lanes<T> atan2(Lanes<T> y, Lanes<T> x) {
  // Two zeros or two infinities have no quotient.
  const Lanes<T> slope = pick(abs(y) == abs(x), pick(y == 0, 0, 1), abs(y) / abs(x));
  const Lanes<T> angle = atan(slope);
  return with_sign_of(y, pick(with_sign_of(x, 1) < 0, std::numbers::pi - angle, angle));
}

/// `expm1(x)` for a negative `x`, which spares the care against overflow.
template <class T>
HWY_INLINE Lanes<T> expm1_below_zero(Lanes<T> x) {
  return simd::SplitExp(simd::clamp(x.v, -40, 0)).minus_one();
}

/// Half of `exp(|x|)`, in a way that overflows only if the result does.
template <class T>
HWY_INLINE Lanes<T> half_exp(Lanes<T> x) {
  const Lanes<T> root = exp(abs(x) * 0.5);
  return root * 0.5 * root;
}

template <class T>
HWY_INLINE Lanes<T> sinh(Lanes<T> x) {
  const Lanes<T> e = expm1(abs(x));
  return with_sign_of(x, pick(e < simd::kInfinity, (e + e / (e + 1)) * 0.5, half_exp(x)));
}

/// The polynomials are least-squares fits: to erf(x) / x - 1 up to 1, and to log erfc(x) beyond.
HWY_INLINE Lanes<float> erf(Lanes<float> x) {
  const Lanes<float> size = simd::at_most(abs(x).v, Lanes<float>(4).v);
  const Lanes<float> near =
      size + size * simd::polynomial((size * size).v, 0.128379167, -0.376126299, 0.112836257,
                                     -0.0268554009, 0.00519122194, -0.000803488426, 7.93363784e-05);
  const Lanes<float> log_rest =
      simd::polynomial((size - 1).v, -1.84960563, -2.63895701, -0.843242971, -0.0409731076,
                       0.00896119349, -0.00112474909);
  const Lanes<float> far = hn::Neg(simd::SplitExp(log_rest.v).minus_one());
  return with_sign_of(x, pick(size < 1, near, far));
}

/// `erfc(|x|)`, as `exp(-x²) / (1 + 2|x|)` times a factor near 1. The polynomial is a Chebyshev fit
/// to that factor.
HWY_INLINE Lanes<double> normal_tail(Lanes<double> x) {
  const Lanes<double> size = simd::at_most(abs(x).v, Lanes<double>(28).v);
  const Lanes<double> factor = simd::polynomial(
      ((size - 4) / (size + 4)).v, 1.2329951186255526, -0.13962111684056255, 0.015379652102606133,
      0.06809705425470212, -0.10103906603558063, 0.09373283499798463, -0.06633036582729279,
      0.03716751554242076, -0.016197733895959854, 0.005031969952329153, -0.0007577743061693371,
      -0.00019925669640425623, 0.00015062567141369432, -2.4398609353512906e-05,
      -1.1232086023404734e-05, 5.706827475068264e-06, 3.0994402010831546e-07,
      -8.187662562915786e-07, 5.883230632914435e-08, 1.0181247475149971e-07, -9.456271524915692e-09,
      -8.906208663934622e-09);
  // `exp` would magnify the rounding of the square, so it gets an exact one and a series the rest.
  const Lanes<double> coarse = floor(size * 0x1p20) * 0x1p-20;
  const Lanes<double> rest = (coarse - size) * (coarse + size);
  const Lanes<double> corrected =
      factor + factor * rest * simd::series<simd::exp_coefficient, 4, 1>(rest.v);
  return corrected / (1 + 2 * size) * exp(-coarse * coarse);
}

HWY_INLINE Lanes<double> erf(Lanes<double> x) {
  const Lanes<double> near = x * simd::series<erf_coefficient, 16>((x * x).v);
  return pick(abs(x) < 0.75, near, with_sign_of(x, 1 - normal_tail(x)));
}

HWY_INLINE Lanes<double> erfc(Lanes<double> x) {
  const Lanes<double> tail = normal_tail(x);
  return pick(x < 0, 2 - tail, tail);
}

HWY_INLINE Lanes<float> erfc(Lanes<float> x) {
  return widened(x, x, [](Lanes<double> a, Lanes<double>) HWY_ATTR { return erfc(a); });
}

/// Refines the processor's estimate, which is faster than its square root and its division.
HWY_INLINE Lanes<float> rsqrt(Lanes<float> x) {
  const Lanes<float> guess = hn::ApproximateReciprocalSqrt(x.v);
  const Lanes<float> error = 1 - x * guess * guess;
  const Lanes<float> refined =
      guess + guess * error * simd::polynomial(error.v, 0.5, 0.375, 0.3125);
  const Truths<float> is_normal = x >= std::numeric_limits<float>::min() && x < simd::kInfinity;
  return is_normal.all() ? refined : pick(is_normal, refined, 1 / sqrt(x));
}

template <class T>
HWY_INLINE Lanes<T> fmod(Lanes<T> x, Lanes<T> y) {
  // Within these bounds the quotient's whole part is at most one too large, and a fused
  // multiply-add gives the exact remainder, which is no denormal that a run would flush.
  using Limits = std::numeric_limits<T>;
  const Truths<T> is_exact = abs(x) * Limits::epsilon() < abs(y) && abs(y) < simd::kInfinity &&
                             abs(y) > Limits::min() / Limits::epsilon();
  if (HWY_NATIVE_FMA && is_exact.all()) {
    const Lanes<T> rest = hn::NegMulAdd(floor(abs(x / y)).v, abs(y).v, abs(x).v);
    return with_sign_of(x, pick(rest < 0, rest + abs(y), rest));
  }
  if constexpr (std::same_as<T, float>) {
    return widened(x, y, [](Lanes<double> a, Lanes<double> b) HWY_ATTR { return fmod(a, b); });
  } else {
    return lane_by_lane([](T a, T b) { return std::fmod(a, b); }, x, y);
  }
}

HWY_INLINE Lanes<double> pow(Lanes<double> x, Lanes<double> y) {
  return lane_by_lane([](double a, double b) { return std::pow(a, b); }, x, y);
}

HWY_INLINE Lanes<float> pow(Lanes<float> x, Lanes<float> y) {
  // The extra digits absorb what `exp` makes of the logarithm's error.
  const Lanes<float> size =
      widened(abs(x), y, [](Lanes<double> a, Lanes<double> b) HWY_ATTR { return exp(log(a) * b); });
  const Truths<float> is_whole = floor(y) == y;
  const Truths<float> is_odd = is_whole && !(floor(y * 0.5) == y * 0.5);
  const Truths<float> has_no_root = x < 0 && x > -simd::kInfinity && !is_whole;
  const Lanes<float> result =
      pick(has_no_root, std::nan(""), pick(is_odd, with_sign_of(x, size), size));
  return pick(y == 0 || x == 1 || (x == -1 && abs(y) == simd::kInfinity), 1, result);
}

}  // namespace sluice::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#endif
