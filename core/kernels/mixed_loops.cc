// The elementwise loops that no formula makes, because their operands vary in type or in number.

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>
#include <utility>

#include "sluice/core/kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/mixed_loops.cc"
#include <hwy/foreach_target.h>
// Must come after foreach_target.h.
#include "sluice/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using lanes::kCount;

template <class To, class From>
To convert(From x) {
  if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    using Wide = std::common_type_t<To, int32_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::min();
    constexpr auto kLimit = -static_cast<From>(kLowest);
    return static_cast<To>(static_cast<Wide>(std::abs(x) < kLimit ? x : -kLimit));
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
void cast(const void* const* operands, void* out, int64_t count, double /*parameter*/) {
  // Compilers vectorise bytes more readily than bools.
  using Stored = std::conditional_t<std::same_as<From, bool>, uint8_t, From>;
  const auto* from = static_cast<const Stored*>(operands[0]);
  simd::generate(static_cast<To*>(out), count,
                 [=](int64_t i) HWY_ATTR { return convert<To>(from[i]); });
}

template <class T>
void select(const void* const* operands, void* out, int64_t count, double /*parameter*/) {
  const auto* condition = static_cast<const uint8_t*>(operands[0]);
  const auto* x = static_cast<const T*>(operands[1]);
  const auto* y = static_cast<const T*>(operands[2]);
  auto* to = static_cast<T*>(out);
  int64_t i = 0;
  if constexpr (std::same_as<T, float>) {
    const hn::ScalableTag<float> d;
    const hn::RebindToUnsigned<decltype(d)> words;
    const hn::Rebind<uint8_t, decltype(d)> bytes;
    for (; i + kCount<T> <= count; i += kCount<T>) {
      const auto truths = hn::PromoteTo(words, hn::LoadU(bytes, condition + i));
      const auto is_false = hn::RebindMask(d, hn::Eq(truths, hn::Zero(words)));
      hn::StoreU(hn::IfThenElse(is_false, hn::LoadU(d, y + i), hn::LoadU(d, x + i)), d, to + i);
    }
  }
  simd::generate(to + i, count - i, [=](int64_t j) HWY_ATTR {
    return lanes::pick(condition[i + j] != 0, x[i + j], y[i + j]);
  });
}

/// Adds `kVectors` vectors of each operand, from element `i` on.
template <int kVectors, class T>
HWY_INLINE void add_vectors(const void* const* operands, int terms, int64_t i, T* to) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> sums[kVectors];
  for (int term = 0; term < terms; ++term) {
    const T* from = static_cast<const T*>(operands[term]) + i;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const auto next = hn::LoadU(d, from + v * kCount<T>);
      sums[v] = term == 0 ? next : hn::Add(sums[v], next);
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, to + i + v * kCount<T>);
}

template <class T>
void add_n(const void* const* operands, void* out, int64_t count, double parameter) {
  const int terms = static_cast<int>(parameter);
  auto* to = static_cast<T*>(out);
  int64_t i = 0;
  for (; i + 4 * kCount<T> <= count; i += 4 * kCount<T>) add_vectors<4>(operands, terms, i, to);
  for (; i + kCount<T> <= count; i += kCount<T>) add_vectors<1>(operands, terms, i, to);
  for (; i < count; ++i) {
    T sum = static_cast<const T*>(operands[0])[i];
    for (int term = 1; term < terms; ++term) sum += static_cast<const T*>(operands[term])[i];
    to[i] = sum;
  }
}

template <class T>
void progression(const void* const* operands, void* out, int64_t count, double first) {
  const double start = *static_cast<const double*>(operands[0]);
  const double step = *static_cast<const double*>(operands[1]);
  const hn::ScalableTag<double> d;
  const hn::Rebind<T, decltype(d)> narrow;
  auto next_places = hn::Iota(d, first);
  const auto next_values = [&]() HWY_ATTR {
    const auto places =
        std::exchange(next_places, hn::Add(next_places, hn::Set(d, kCount<double>)));
    // Rounding the product before the sum gives NumPy's values, such as the zero in the middle of a
    // range. The compiler would fuse a plain multiplication with it.
    const auto values =
        hn::Add(hn::MulAdd(places, hn::Set(d, step), hn::Zero(d)), hn::Set(d, start));
    if constexpr (std::same_as<T, float>) {
      return hn::DemoteTo(narrow, values);
    } else {
      return values;
    }
  };
  auto* to = static_cast<T*>(out);
  int64_t i = 0;
  for (; i + kCount<double> <= count; i += kCount<double>)
    hn::StoreU(next_values(), narrow, to + i);
  if (i < count) simd::store_partial(next_values(), narrow, to + i, count - i);
}

}  // namespace

BlockLoop find_progression(DType dtype) {
  return visit_floats(dtype, []<class T>() -> BlockLoop { return progression<T>; });
}

BlockLoop find_cast(DType from, DType to) {
  return visit_numbers_and_bool(from, [&]<class From>() {
    return visit_numbers_and_bool(to, []<class To>() -> BlockLoop { return cast<From, To>; });
  });
}

BlockLoop find_select(DType dtype) {
  return visit_among<float, double, int32_t, int64_t, uint8_t, bool, std::string_view>(
      dtype, []<class T>() -> BlockLoop { return select<T>; });
}

BlockLoop find_add_n(DType dtype) {
  return visit_numbers(dtype, []<class T>() -> BlockLoop {
    // Without a sign, overflow wraps around.
    if constexpr (std::integral<T>) {
      return add_n<std::make_unsigned_t<T>>;
    } else {
      return add_n<T>;
    }
  });
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(find_cast);
HWY_EXPORT(find_select);
HWY_EXPORT(find_add_n);
HWY_EXPORT(find_progression);

BlockLoop cast_loop(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_cast)(from, to); }
BlockLoop select_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_select)(dtype); }
BlockLoop add_n_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_add_n)(dtype); }
BlockLoop progression_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_progression)(dtype); }

}  // namespace sluice::kernels
#endif
