#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "sluice/core/array.h"
#include "sluice/distributed/communicator.h"

// What the ranks can do together with plain memory.
namespace sluice::mpi {

/// Replaces float32 or float64 `pieces` with their means over the ranks. They travel as one buffer.
Exchange averaging(std::string activity, DType dtype, std::vector<std::span<std::byte>> pieces);

/// All ranks' `rows`, joined along the first axis.
Array gather_rows(const std::string& activity, const Array& rows);

/// `root_rank`'s array, which may be no array.
Array broadcast_array(const std::string& activity, const Array& value, int root_rank);

}  // namespace sluice::mpi
