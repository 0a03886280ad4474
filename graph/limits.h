#pragma once

#include <cstddef>
#include <string_view>

#include "sluice/core/errors.h"

// How large a graph may be. docs/reliability.md lists these with the other limits.
namespace sluice {

inline constexpr size_t kMaxNodes = 2'000'000;
inline constexpr size_t kMaxNameBytes = 4096;
/// Loops are planned and differentiated, and branches built, by recursion over their nesting.
inline constexpr int kMaxNestedLoops = 32;
inline constexpr int kMaxNestedBranches = 512;

inline void require_nodes_within_limit(size_t count) {
  require<errors::ResourceExhaustedError>(count <= kMaxNodes, "a graph of ", count,
                                          " nodes is above the limit of ", kMaxNodes);
}

inline void require_name_within_limit(std::string_view name) {
  constexpr size_t kShown = 40;
  require(name.size() <= kMaxNameBytes, "the name '", name.substr(0, kShown), "...' has ",
          name.size(), " bytes, which is above the limit of ", kMaxNameBytes);
}

}  // namespace sluice
