// Vector maths that kernels share. Highway compiles this once for each instruction set, so it has
// a guard that toggles, and it is included after <hwy/foreach_target.h>.

#if defined(SLUICE_CORE_KERNELS_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_SIMD_MATH_INL_H_
#undef SLUICE_CORE_KERNELS_SIMD_MATH_INL_H_
#else
#define SLUICE_CORE_KERNELS_SIMD_MATH_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE::simd {

namespace hn = hwy::HWY_NAMESPACE;

/// `value` in every lane of a vector like `V`.
template <class V>
HWY_INLINE V splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

/// Whether masked loads and stores of `T` are single instructions, which skip the other lanes.
template <class T>
inline constexpr bool kHasMaskedMoves =
    sizeof(T) >= 4 && (!HWY_MEM_OPS_MIGHT_FAULT || HWY_TARGET == HWY_AVX2);

/// Loads `count` elements, at most a vector of them, and zeros. Touches no memory past them.
template <class D>
HWY_INLINE hn::Vec<D> load_partial(D d, const hn::TFromD<D>* from, int64_t count) {
  if constexpr (!kHasMaskedMoves<hn::TFromD<D>>) {
    HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())] = {};
    std::memcpy(lanes, from, count * sizeof(*from));
    return hn::Load(d, lanes);
  } else {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  }
}

/// Stores the first `count` lanes. Touches no memory past them.
template <class D>
HWY_INLINE void store_partial(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  if constexpr (!kHasMaskedMoves<hn::TFromD<D>>) {
    HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())];
    hn::Store(v, d, lanes);
    std::memcpy(to, lanes, count * sizeof(*to));
  } else {
    hn::BlendedStore(v, hn::FirstN(d, count), d, to);
  }
}

/// The larger of the two, or `x` if that is NaN. `bound` must not be NaN.
template <class V>
HWY_INLINE V at_least(V x, V bound) {
  // The x86 instructions give their second operand when the two don't compare.
  return HWY_ARCH_X86 ? hn::Max(bound, x) : hn::IfThenElse(hn::Lt(x, bound), bound, x);
}

/// The smaller of the two, or `x` if that is NaN. `bound` must not be NaN.
template <class V>
HWY_INLINE V at_most(V x, V bound) {
  return HWY_ARCH_X86 ? hn::Min(bound, x) : hn::IfThenElse(hn::Gt(x, bound), bound, x);
}

template <class V>
HWY_INLINE V clamp(V x, double low, double high) {
  return at_most(at_least(x, splat<V>(low)), splat<V>(high));
}

/// NaN if either is.
template <class V>
HWY_INLINE V max(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b);
}

/// NaN if either is.
template <class V>
HWY_INLINE V min(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b);
}

/// Keeps a NaN.
template <class V>
HWY_INLINE V relu(V x) {
  return at_least(x, splat<V>(0));
}

/// `c0 + c1 x + c2 x² + ...`
template <class V, class... Higher>
HWY_INLINE V polynomial(V x, double c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat<V>(c0);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat<V>(c0));
  }
}

/// Compilers vectorise plain code most readily in a loop of a fixed length, such as this one.
inline constexpr int64_t kBatch = 64;

/// Sets each `out[i]` to `element(i)`, which may read `out[i]`, in a way that compilers vectorise.
template <int64_t kSize = kBatch, class T, class Element>
HWY_INLINE void generate(T* out, int64_t count, const Element& element, int64_t i = 0) {
  for (; i + kSize <= count; i += kSize) {
    T batch[kSize];
    for (int64_t j = 0; j < kSize; ++j) batch[j] = static_cast<T>(element(i + j));
    std::memcpy(out + i, batch, sizeof(batch));
  }
  if constexpr (kSize > 1) generate<kSize / 8>(out, count, element, i);
}

/// Transposes a square of vectors. Each round moves one bit of the column's index to the row's.
template <class D, size_t kLanes>
HWY_INLINE void transpose_square(D d, hn::Vec<D> (&square)[kLanes]) {
#pragma GCC unroll 4
  for (size_t round = 1; round < kLanes; round *= 2) {
    hn::Vec<D> moved[kLanes];
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes / 2; ++i) {
      moved[i] = hn::ConcatEven(d, square[2 * i + 1], square[2 * i]);
      moved[i + kLanes / 2] = hn::ConcatOdd(d, square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kLanes; ++i) square[i] = moved[i];
  }
}

// The rest is for float32 and float64. Results are within 4 units in the last place, and agree with
// the C library's at zero, the infinities and NaN.

template <class V>
inline constexpr bool kIsSingle = sizeof(hn::TFromV<V>) == sizeof(float);
template <class V>
using Limits = std::numeric_limits<hn::TFromV<V>>;
template <class V>
inline constexpr int kFractionBits = Limits<V>::digits - 1;
/// From here on, floats are whole numbers.
template <class V>
inline constexpr double kLeastWhole = int64_t{1} << kFractionBits<V>;
/// Just past where `exp` overflows.
template <class V>
inline constexpr double kExpLimit = kIsSingle<V> ? 89 : 710;

/// `coefficient(kFirst) + coefficient(kFirst + 1) x + ...`, up to but not including `kEnd`.
template <double (*coefficient)(int), int kEnd, int kFirst = 0, class V>
HWY_INLINE V series(V x) {
  constexpr double kLowest = coefficient(kFirst);
  if constexpr (kFirst + 1 == kEnd) {
    return splat<V>(kLowest);
  } else {
    return hn::MulAdd(series<coefficient, kEnd, kFirst + 1>(x), x, splat<V>(kLowest));
  }
}

constexpr double exp_coefficient(int n) { return n == 0 ? 1 : exp_coefficient(n - 1) / n; }
constexpr double log_coefficient(int n) { return 2. / (2 * n + 1); }

// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
inline constexpr double kLn2High = 0.693359375;
inline constexpr double kLn2Low = -2.1219444005469058277e-4;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// `exp(x)` as `2^exponent * (1 + fraction)`, for `x` of modest size.
template <class V>
struct SplitExp {
  using Ints = hn::RebindToSigned<hn::DFromV<V>>;

  HWY_INLINE explicit SplitExp(V x) {
    // Adding this rounds to an integer, and leaves it in the low bits.
    const V shift = splat<V>(1.5 * kLeastWhole<V>);
    const V shifted = hn::MulAdd(x, splat<V>(1.4426950408889634), shift);
    const V n = hn::Sub(shifted, shift);
    exponent = hn::Sub(hn::BitCast(Ints(), shifted), hn::BitCast(Ints(), shift));
    const V r = hn::NegMulAdd(n, splat<V>(kLn2Low), hn::NegMulAdd(n, splat<V>(kLn2High), x));
    const V r2 = hn::Mul(r, r);
    if constexpr (kIsSingle<V>) {
      // A least-squares fit to (exp(r) - 1 - r) / r², in halves that don't wait for each other.
      const V low = polynomial(r, 0.499999967, 0.166665416);
      const V high =
          hn::MulAdd(r2, splat<V>(0.00138581258), polynomial(r, 0.041667599, 0.00836672275));
      fraction = hn::MulAdd(r2, hn::MulAdd(r2, high, low), r);
    } else {
      fraction = hn::MulAdd(r2, series<exp_coefficient, 14, 2>(r), r);
    }
  }

  /// For the exponent of a normal float. One more than the largest gives infinity.
  static HWY_INLINE V power_of_two(hn::Vec<Ints> n) {
    const auto biased = hn::Add(n, hn::Set(Ints(), Limits<V>::max_exponent - 1));
    return hn::BitCast(hn::DFromV<V>(), hn::ShiftLeft<kFractionBits<V>>(biased));
  }

  /// `2^exponent * y`, in two steps so that it overflows and underflows only if the result does.
  HWY_INLINE V scale(V y) const {
    const auto half = hn::ShiftRight<1>(exponent);
    return hn::Mul(hn::Mul(y, power_of_two(half)), power_of_two(hn::Sub(exponent, half)));
  }

  /// `exp(x) - 1`, for an exponent that `power_of_two` takes.
  HWY_INLINE V minus_one() const {
    const V power = power_of_two(exponent);
    return hn::MulAdd(power, fraction, hn::Sub(power, splat<V>(1)));
  }

  hn::Vec<Ints> exponent;
  V fraction;
};

template <class V>
HWY_INLINE V exp(V x) {
  const SplitExp<V> e(clamp(x, kIsSingle<V> ? -105 : -746, kExpLimit<V>));
  return e.scale(hn::Add(e.fraction, splat<V>(1)));
}

template <class V>
HWY_INLINE V expm1(V x) {
  const SplitExp<V> e(clamp(x, -40, kExpLimit<V>));
  const V large = e.scale(hn::Add(e.fraction, splat<V>(1)));
  return hn::IfThenElse(hn::Gt(x, splat<V>(40)), large, e.minus_one());
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  const SplitExp<V> e(clamp(hn::Neg(x), -40, kExpLimit<V>));
  const V one = splat<V>(1);
  return hn::Div(one, hn::MulAdd(e.power_of_two(e.exponent), hn::Add(e.fraction, one), one));
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V size = at_most(hn::Abs(x), splat<V>(20));
  const V e = SplitExp<V>(hn::Add(size, size)).minus_one();
  return hn::CopySignToAbs(hn::Div(e, hn::Add(e, splat<V>(2))), x);
}

template <class V>
HWY_INLINE V log(V x) {
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const auto is_denormal = hn::Lt(x, splat<V>(Limits<V>::min()));
  const V normal = hn::IfThenElse(is_denormal, hn::Mul(x, splat<V>(kLeastWhole<V>)), x);

  // x = 2^n * m with m between √½ and √2, and log m = 2 atanh((m - 1) / (m + 1)).
  const auto bits = hn::BitCast(ints, normal);
  const auto exponent =
      hn::ShiftRight<kFractionBits<V>>(hn::Sub(bits, hn::BitCast(ints, splat<V>(0.70710678))));
  const V m = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<kFractionBits<V>>(exponent)));
  const V n = hn::Sub(hn::ConvertTo(d, exponent),
                      hn::IfThenElseZero(is_denormal, splat<V>(kFractionBits<V>)));
  const V f = hn::Sub(m, splat<V>(1));
  const V s = hn::Div(f, hn::Add(m, splat<V>(1)));
  const V s2 = hn::Mul(s, s);
  // 2s = f - sf, which leaves the leading term exact.
  const V tail = series<log_coefficient, kIsSingle<V> ? 5 : 11, 1>(s2);
  const V log_m = hn::MulAdd(s, hn::MulSub(s2, tail, f), f);
  const V result = hn::MulAdd(n, splat<V>(kLn2High), hn::MulAdd(n, splat<V>(kLn2Low), log_m));

  const V zero = hn::Zero(d);
  const V outside = hn::IfThenElse(hn::Eq(x, zero), splat<V>(-kInfinity), hn::NaN(d));
  const V inside = hn::IfThenElse(hn::Eq(x, splat<V>(kInfinity)), x, result);
  return hn::IfThenElse(hn::Gt(x, zero), inside, outside);
}

template <class V>
HWY_INLINE V log1p(V x) {
  const V one = splat<V>(1);
  const V sum = hn::Add(x, one);
  // The second term makes up for the rounding of the sum. It is NaN only where the log is infinite.
  const V lost = hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum);
  return hn::Add(log(sum), hn::IfThenElseZero(hn::Eq(lost, lost), lost));
}

}  // namespace sluice::kernels::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif
