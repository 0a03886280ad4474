#pragma once

#include "sluice/core/array.h"

namespace sluice {

bool has_nan(const Array& array);

/// For `ConfigProto::check_nans`: throws if an op's `output` holds a NaN.
void refuse_nan(const Array& output, bool is_in_an_input = false);

}  // namespace sluice
