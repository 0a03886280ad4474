#pragma once

#include <cstdint>
#include <vector>

#include "sluice/graph/flow.h"

namespace sluice {

/// Steps that can run one slice of rows at a time, from the first of them to the last.
struct RowRegion {
  struct Member {
    Step* step;
    RowSplit split;
  };

  /// Producers first.
  std::vector<Member> members;
  /// Divides the size of every axis that is cut.
  int64_t rows = 0;
  int64_t num_slices = 0;
};

/// The regions that gain from slicing, through fewer barriers or a smaller working set.
/// None needs the output of a later one.
std::vector<RowRegion> find_row_regions(Flow& flow);

/// The axis along which a part is cut.
inline int cut_axis(RowSplit::Part part) { return part == RowSplit::kColumns ? -1 : 0; }
inline bool is_cut(RowSplit::Part part) {
  return part == RowSplit::kRows || part == RowSplit::kColumns;
}

}  // namespace sluice
