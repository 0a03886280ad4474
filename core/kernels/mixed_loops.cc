// The elementwise loops that no formula makes, because their operands vary in type or in number.

#include <concepts>
#include <limits>
#include <type_traits>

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
using lanes::Floats, lanes::kCount, lanes::Truths;

template <class To, class From>
To convert(From x) {
  if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    using Wide = std::common_type_t<To, int32_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::min();
    constexpr auto kLimit = -static_cast<From>(kLowest);
    return static_cast<To>(x >= -kLimit && x < kLimit ? static_cast<Wide>(x) : kLowest);
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
void cast(const void* const* operands, void* out, int64_t count, double /*parameter*/) {
  const auto* from = static_cast<const From*>(operands[0]);
  auto* to = static_cast<To*>(out);
  int64_t i = 0;
  // Masks and pixels.
  if constexpr (sizeof(From) == 1 && std::same_as<To, float>) {
    const hn::RebindToSigned<Floats> ints;
    for (; i + kCount <= count; i += kCount) {
      const auto bytes = hn::LoadU(lanes::Bytes(), reinterpret_cast<const uint8_t*>(from + i));
      hn::StoreU(hn::ConvertTo(Floats(), hn::PromoteTo(ints, bytes)), Floats(), to + i);
    }
  }
  for (; i < count; ++i) to[i] = convert<To>(from[i]);
}

template <class T>
void select(const void* const* operands, void* out, int64_t count, double /*parameter*/) {
  const auto* condition = static_cast<const bool*>(operands[0]);
  const auto* x = static_cast<const T*>(operands[1]);
  const auto* y = static_cast<const T*>(operands[2]);
  auto* to = static_cast<T*>(out);
  int64_t i = 0;
  if constexpr (std::same_as<T, float>) {
    const Floats d;
    for (; i + kCount <= count; i += kCount) {
      const Truths truths = Truths::load(condition + i);
      hn::StoreU(hn::IfThenElse(truths.mask, hn::LoadU(d, x + i), hn::LoadU(d, y + i)), d, to + i);
    }
  }
  for (; i < count; ++i) to[i] = condition[i] ? x[i] : y[i];
}

/// Adds `kVectors` vectors of each operand, from element `i` on.
template <int kVectors>
HWY_INLINE void add_vectors(const void* const* operands, int terms, int64_t i, float* to) {
  const Floats d;
  hn::Vec<Floats> sums[kVectors];
  for (int term = 0; term < terms; ++term) {
    const float* from = static_cast<const float*>(operands[term]) + i;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const auto next = hn::LoadU(d, from + v * kCount);
      sums[v] = term == 0 ? next : hn::Add(sums[v], next);
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, to + i + v * kCount);
}

template <class T>
void add_n(const void* const* operands, void* out, int64_t count, double parameter) {
  const int terms = static_cast<int>(parameter);
  auto* to = static_cast<T*>(out);
  int64_t i = 0;
  if constexpr (std::same_as<T, float>) {
    for (; i + 4 * kCount <= count; i += 4 * kCount) add_vectors<4>(operands, terms, i, to);
    for (; i + kCount <= count; i += kCount) add_vectors<1>(operands, terms, i, to);
  }
  for (; i < count; ++i) {
    T sum = static_cast<const T*>(operands[0])[i];
    for (int term = 1; term < terms; ++term) sum += static_cast<const T*>(operands[term])[i];
    to[i] = sum;
  }
}

}  // namespace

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

BlockLoop cast_loop(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_cast)(from, to); }
BlockLoop select_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_select)(dtype); }
BlockLoop add_n_loop(DType dtype) { return HWY_DYNAMIC_DISPATCH(find_add_n)(dtype); }

}  // namespace sluice::kernels
#endif
