#pragma once

#include "sluice/ops/dataset.h"

namespace sluice::data {

/// From a function of one element, the function of a batch of `size` that applies it to each.
Dataset::Function over_batch(Dataset::Function function, int64_t size);

}  // namespace sluice::data
