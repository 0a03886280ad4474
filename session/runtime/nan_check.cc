#include "sluice/session/runtime/nan_check.h"

#include <cmath>

#include "sluice/core/errors.h"

namespace sluice {

bool has_nan(const Array& array) {
  return array.dtype().is_floating() && visit_floats(array.dtype(), [&]<class T>() {
           return std::ranges::any_of(array.span<T>(), [](T value) { return std::isnan(value); });
         });
}

void refuse_nan(const Array& output, bool is_in_an_input) {
  require(!has_nan(output), is_in_an_input ? "it was given a NaN by a feed, constant or variable"
                                           : "it is the first op to make a NaN");
}

}  // namespace sluice
