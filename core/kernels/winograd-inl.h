// Winograd's transforms. Convolving a tile with a filter is the transpose of multiplying two
// polynomials, which takes one multiply for each point at which they are evaluated:
//
//   outputs = project(scale * evaluate(filter) * cointerpolate(inputs))
//
// The points are 0, some pairs ±p, and infinity, in that order. A pair shares its even and odd
// sums.

// Highway includes this once for each instruction set.
#if defined(SLUICE_CORE_KERNELS_WINOGRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SLUICE_CORE_KERNELS_WINOGRAD_INL_H_
#undef SLUICE_CORE_KERNELS_WINOGRAD_INL_H_
#else
#define SLUICE_CORE_KERNELS_WINOGRAD_INL_H_
#endif

#include <hwy/highway.h>

#include <array>

#include "sluice/core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

using Floats = VectorOf<float>;

template <int kPoints>
struct WinogradPoints {
  static constexpr int kPairs = kPoints / 2 - 1;

  /// Exact in binary, and nearly each other's reciprocals, which keeps rounding errors lowest.
  static constexpr double pair(int index) {
    constexpr double kChoices[3][3] = {{1}, {0.625, 1.5}, {0.5, 1, 2}};
    return kChoices[kPairs - 1][index];
  }

  constexpr WinogradPoints() {
    for (int skipped = 0; skipped <= kPairs; ++skipped) {
      double product[kPairs + 1] = {1};
      for (int other = 0; other < kPairs; ++other) {
        if (other == skipped) continue;
        const double square = pair(other) * pair(other);
        for (int k = kPairs; k >= 0; --k)
          product[k] = (k > 0 ? product[k - 1] : 0) - square * product[k];
      }
      for (int k = 0; k <= kPairs; ++k) vanishing[skipped][k] = static_cast<float>(product[k]);
    }
    scale[0] = 1 / vanishing[kPairs][0];
    scale[kPoints - 1] = 1;
    for (int i = 0; i < kPairs; ++i) {
      double value = 2 * pair(i) * pair(i);
      for (int other = 0; other < kPairs; ++other) {
        if (other != i) value *= pair(i) * pair(i) - pair(other) * pair(other);
      }
      scale[2 * i + 1] = scale[2 * i + 2] = static_cast<float>(1 / value);
      power[i][0] = 1;
      for (int k = 1; k < kPoints; ++k) power[i][k] = power[i][k - 1] * static_cast<float>(pair(i));
    }
  }

  /// Row `i` has the coefficients, in x², of the polynomial that is zero at every pair but the
  /// `i`th. The last row skips none.
  float vanishing[kPairs + 1][kPairs + 1]{};
  /// What makes each point's interpolating polynomial 1 at that point.
  float scale[kPoints]{};
  float power[kPairs][kPoints]{};
};

template <int kPoints>
inline constexpr WinogradPoints<kPoints> kWinogradPoints;

/// `sum + factor * x`, for a factor that is known while compiling.
HWY_INLINE Floats add_multiple(Floats sum, float factor, Floats x) {
  if (factor == 1) return hn::Add(sum, x);
  if (factor == -1) return hn::Sub(sum, x);
  return hn::MulAdd(broadcast(factor), x, sum);
}

/// From `kTerms` coefficients to the polynomial's value at each point.
template <int kPoints, int kTerms>
struct Evaluate {
  static constexpr int kFrom = kTerms;
  static constexpr int kTo = kPoints;

  static HWY_INLINE void apply(const Floats (&terms)[kFrom], Floats (&values)[kTo]) {
    constexpr const auto& points = kWinogradPoints<kPoints>;
    values[0] = terms[0];
    values[kPoints - 1] = terms[kTerms - 1];
    SLUICE_UNROLL
    for (int i = 0; i < points.kPairs; ++i) {
      Floats halves[2] = {terms[0], terms[1]};
      SLUICE_UNROLL
      for (int k = 2; k < kTerms; ++k) {
        halves[k % 2] = add_multiple(halves[k % 2], points.power[i][k - k % 2], terms[k]);
      }
      values[2 * i + 1] = add_multiple(halves[0], points.power[i][1], halves[1]);
      values[2 * i + 2] = add_multiple(halves[0], -points.power[i][1], halves[1]);
    }
  }
};

/// The transpose of `Evaluate`.
template <int kPoints, int kTerms>
struct Project {
  static constexpr int kFrom = kPoints;
  static constexpr int kTo = kTerms;

  static HWY_INLINE void apply(const Floats (&values)[kFrom], Floats (&terms)[kTo]) {
    constexpr const auto& points = kWinogradPoints<kPoints>;
    terms[0] = values[0];
    terms[kTerms - 1] = values[kPoints - 1];
    SLUICE_UNROLL
    for (int i = 0; i < points.kPairs; ++i) {
      const Floats halves[2] = {hn::Add(values[2 * i + 1], values[2 * i + 2]),
                                hn::Sub(values[2 * i + 1], values[2 * i + 2])};
      SLUICE_UNROLL
      for (int k = 0; k < kTerms; ++k) {
        const bool is_unset = i == 0 && k > 0 && k < kTerms - 1;
        terms[k] = is_unset ? hn::Mul(broadcast(points.power[i][k]), halves[k % 2])
                            : add_multiple(terms[k], points.power[i][k], halves[k % 2]);
      }
    }
  }
};

/// The transpose of interpolation, less its scale.
template <int kPoints>
struct Cointerpolate {
  static constexpr int kFrom = kPoints;
  static constexpr int kTo = kPoints;

  static HWY_INLINE void apply(const Floats (&inputs)[kFrom], Floats (&values)[kTo]) {
    constexpr const auto& points = kWinogradPoints<kPoints>;
    // The vanishing polynomial that skips a pair, times every other input from `first` on.
    const auto dot = [&](int skipped, int first) HWY_ATTR {
      const int degree = points.kPairs - (skipped < points.kPairs);
      Floats sum = inputs[first + 2 * degree];
      SLUICE_UNROLL
      for (int k = 0; k < degree; ++k) {
        sum = add_multiple(sum, points.vanishing[skipped][k], inputs[first + 2 * k]);
      }
      return sum;
    };
    values[0] = dot(points.kPairs, 0);
    values[kPoints - 1] = dot(points.kPairs, 1);
    SLUICE_UNROLL
    for (int i = 0; i < points.kPairs; ++i) {
      const Floats even = dot(i, 2);
      const Floats odd = dot(i, 1);
      values[2 * i + 1] = add_multiple(even, points.power[i][1], odd);
      values[2 * i + 2] = add_multiple(even, -points.power[i][1], odd);
    }
  }
};

/// Applies `Transform` down a tile, and across it too if `kSquare`. `read(y, x)` gives an element
/// of the tile, and `write(y, x, value)` takes those of the result, in order.
template <class Transform, bool kSquare, class Read, class Write>
HWY_INLINE void transform_tile(const Read& read, const Write& write) {
  Floats halfway[Transform::kTo][Transform::kFrom];
  Floats from[Transform::kFrom];
  Floats to[Transform::kTo];
  for (int x = 0; x < (kSquare ? Transform::kFrom : 1); ++x) {
    SLUICE_UNROLL
    for (int y = 0; y < Transform::kFrom; ++y) from[y] = read(y, x);
    Transform::apply(from, to);
    SLUICE_UNROLL
    for (int y = 0; y < Transform::kTo; ++y) {
      if constexpr (kSquare) {
        halfway[y][x] = to[y];
      } else {
        write(y, 0, to[y]);
      }
    }
  }
  for (int y = 0; kSquare && y < Transform::kTo; ++y) {
    Transform::apply(halfway[y], to);
    SLUICE_UNROLL
    for (int x = 0; x < Transform::kTo; ++x) write(y, x, to[x]);
  }
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
