#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sluice/ops/dataset.h"

// Which rows of its sources each element of a dataset is made of. That follows from the element's
// position alone, so an iterator needs no buffer and a checkpoint only has to keep one number.
namespace sluice::data {

using Stage = Dataset::Stage;

inline constexpr int64_t kEndless = INT64_MAX;

/// How many elements `stage` makes of `length` of them.
int64_t length_after(const Stage& stage, int64_t length);

struct NextRows {
  /// An axis for each batch stage, outermost first. A short batch repeats its last element.
  Tensor rows;
  /// The true size of the outermost batch.
  Tensor count;
};
/// Advances `iterator`. `lengths` lists the number of rows of each source, which must agree.
NextRows next_rows(const std::string& iterator, const std::vector<Stage>& stages,
                   const Tensor& lengths);

/// Takes `iterator` back to its start, with new orders for the shuffles.
Operation rewind(const std::string& iterator);

}  // namespace sluice::data
