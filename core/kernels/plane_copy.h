#pragma once

#include <cstddef>
#include <cstdint>

// The loops over the last two axes of a strided copy.
namespace sluice::kernels {

/// Its strides count bytes.
struct CopyAxis {
  int64_t size;
  int64_t from;
  int64_t to;
  /// In a transpose of numbers, each step may be a short axis of its own. That is consecutive on
  /// one side, where the steps continue it, and moves by `inner_jump` on the other.
  int64_t inner_size = 1;
  int64_t inner_jump = 0;
};

using PlaneLoop = void (*)(const std::byte* from, std::byte* to, CopyAxis rows, CopyAxis columns);

/// The fastest loop for these axes. It also takes them with fewer steps.
PlaneLoop plane_loop(CopyAxis rows, CopyAxis columns, size_t element_bytes);

}  // namespace sluice::kernels
