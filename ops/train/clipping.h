#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "sluice/graph/gradients.h"

// Clipping of gradients by their norm. An embedding table's sparse gradient stays sparse.
namespace sluice {

struct ClipByNormOptions {
  /// The axes that a norm is taken over; by default all.
  std::vector<int64_t> axes{};
  std::string name{};
};
/// Scales `t` down, if need be, so that its L2 norm is at most `clip_norm`.
Tensor clip_by_norm(const Input& t, const Input& clip_norm, const ClipByNormOptions& options = {});

/// The L2 norm of all the tensors' elements together. Null tensors are skipped.
Tensor global_norm(const TensorList& t_list, const std::string& name = {});

struct ClipByGlobalNormOptions {
  /// The global norm, if it has been computed already.
  Tensor use_norm{};
  std::string name{};
};
/// Scales all tensors by one factor so that their global norm is at most `clip_norm`. Gives them,
/// with null ones left null, and the norm before clipping. A norm that isn't finite makes them NaN.
std::pair<std::vector<Tensor>, Tensor> clip_by_global_norm(
    const TensorList& t_list, const Input& clip_norm, const ClipByGlobalNormOptions& options = {});

}  // namespace sluice
