#include <cmath>
#include <limits>
#include <utility>

#include "sluice/core/array.h"
#include "sluice/core/errors.h"
#include "sluice/core/kernels/elementwise.h"

namespace sluice {
namespace {

// Whether `value` survives conversion to `To`. A float may round, but not overflow.
template <class To>
bool fits(long double value) {
  using Limits = std::numeric_limits<To>;
  const bool in_range = value >= Limits::lowest() && value <= Limits::max();
  if constexpr (std::is_floating_point_v<To>) {
    // A double just above float32's largest value still rounds to it.
    return in_range || !std::isfinite(value) || std::isfinite(static_cast<To>(value));
  }
  return in_range && value == std::trunc(value);
}

void require_numbers(DType from, DType to) {
  require(from.is_valid(), "there is no array to convert to ", to);
  require(from != string && to != string, "can't convert ", from, " to ", to);
}

}  // namespace

Array Array::astype(DType dtype) const {
  if (dtype == dtype_) return *this;
  require_numbers(dtype_, dtype);
  Array result = empty(dtype, shape_);
  const void* source = bytes();
  kernels::cast_loop(dtype_, dtype)(&source, result.bytes(), size_, 0);
  return result;
}

Array Array::convert(DType dtype) const {
  if (dtype == dtype_) return *this;
  require_numbers(dtype_, dtype);
  const bool may_lose =
      dtype_ == float64 || !(dtype.is_floating() || common_dtype(dtype_, dtype) == dtype);
  if (may_lose) {
    visit_numbers_and_bool(dtype_, [&]<class From>() {
      visit_numbers_and_bool(dtype, [&]<class To>() {
        for (From value : span<From>()) {
          if (!fits<To>(value))
            fail("the ", dtype_, " value ", Array(value), " doesn't fit ", dtype);
        }
      });
    });
  }
  return astype(dtype);
}

void Array::require_within(int64_t lowest, uint64_t highest) const {
  for (const int64_t value : span<int64_t>()) {
    require(value >= lowest && std::cmp_less_equal(value, highest), "the value ", value,
            " doesn't fit a type that holds ", lowest, " to ", highest);
  }
}

}  // namespace sluice
