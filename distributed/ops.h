#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sluice/graph/tensor.h"

namespace sluice::mpi {

void register_collective_ops();

/// The means over the ranks of dense or sparse `tensors`, which set off in the order given.
/// Ranks whose `fingerprint`s differ refuse to meet.
std::vector<Tensor> average_tensors(const std::vector<Tensor>& tensors, int64_t fusion_bytes,
                                    const std::string& fingerprint);

/// For each tensor, whether it is computed from something that the ranks have exchanged.
std::vector<bool> follow_an_exchange(const std::vector<Tensor>& tensors);

}  // namespace sluice::mpi
