#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sluice/core/kernels/plane_copy.h"
#include "sluice/core/kernels/strided.h"

namespace sluice::kernels {

/// Copies the elements of one walk to those of another with the same `dims`, in another buffer.
/// This is the kernel of every slice, transpose, broadcast, concatenation and padding.
class StridedCopy {
 public:
  /// Elements have 1, 4, 8 or 16 bytes.
  StridedCopy(const StridedView& from, const StridedView& to, size_t element_bytes);

  int64_t bytes() const { return bytes_; }

  /// Up to this many parts, each is a run of the outermost axis.
  int64_t most_even_parts() const;

  /// Copies one of `parts` disjoint shares.
  void run(const std::byte* from, std::byte* to, int part = 0, int parts = 1) const;

 private:
  /// At least two, of which `plane_` walks the last two.
  std::vector<CopyAxis> axes_;
  PlaneLoop plane_ = nullptr;
  /// The most rows in one call of `plane_`.
  int64_t band_ = INT64_MAX;
  int64_t from_offset_;
  int64_t to_offset_;
  int64_t bytes_;
};

}  // namespace sluice::kernels
