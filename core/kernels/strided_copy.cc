#include "sluice/core/kernels/strided_copy.h"

#include <algorithm>
#include <array>
#include <optional>

#include "sluice/core/workers.h"

namespace sluice::kernels {
namespace {

using Axis = CopyAxis;

// The fewest axes that make the same walk, and at least two.
std::vector<Axis> merged_axes(const StridedView& from, const StridedView& to, int64_t element) {
  std::vector<Axis> axes;
  for (int i = 0; i < from.dims.rank(); ++i) {
    const Axis axis{from.dims[i], from.strides[i] * element, to.strides[i] * element};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().from == axis.from * axis.size &&
        axes.back().to == axis.to * axis.size) {
      axes.back() = {axes.back().size * axis.size, axis.from, axis.to};
    } else {
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis{1, 0, 0});
  return axes;
}

// With this many steps of an axis in each part, one more makes little difference.
constexpr int64_t kEvenSteps = 8;

// The outermost axis that divides about evenly, into shares that don't keep writing to the same
// cache lines; or else the longest.
int axis_to_share(const std::vector<Axis>& axes, int parts) {
  constexpr int64_t kLeastShareBytes = 1 << 10;
  auto chosen = std::ranges::find_if(axes, [&](const Axis& axis) {
    return (axis.size % parts == 0 || axis.size >= kEvenSteps * parts) &&
           axis.size * std::abs(axis.to) >= kLeastShareBytes * parts;
  });
  if (chosen == axes.end()) chosen = std::ranges::max_element(axes, {}, &Axis::size);
  return static_cast<int>(chosen - axes.begin());
}

// Gives a side of a transpose's plane, if it is too short for whole vectors, the one of the `outer`
// axes that continues it where it is `consecutive`. The side becomes that axis's inner one.
Axis lengthened(const Axis& side, int64_t Axis::* consecutive, int64_t jump,
                std::vector<Axis>& outer) {
  constexpr int64_t kLongEnough = 32;
  const auto next = std::ranges::find(outer, side.size * side.*consecutive, consecutive);
  if (side.size >= kLongEnough || next == outer.end()) return side;
  const Axis longer{next->size, next->from, next->to, side.size, jump};
  outer.erase(next);
  return longer;
}

// The same walk with a plane that is made of the axes along which each side is consecutive, if
// those differ and the plane pays for its call.
std::optional<std::vector<Axis>> as_transpose(std::vector<Axis> axes, int64_t element) {
  constexpr int64_t kFewestInPlane = 128;
  constexpr int64_t kShortestSide = 8;
  Axis columns = axes.back();
  axes.pop_back();
  const auto consecutive = std::ranges::find(axes, element, &Axis::from);
  if (consecutive == axes.end() || columns.from == 0 || columns.from == columns.to) return {};
  Axis rows = *consecutive;
  axes.erase(consecutive);

  const bool is_large = rows.size * columns.size >= kFewestInPlane;
  if (element <= 8 && columns.to == element) {
    columns = lengthened(columns, &Axis::to, columns.from, axes);
    rows = lengthened(rows, &Axis::from, rows.to, axes);
  }
  const int64_t shorter = std::min(rows.size * rows.inner_size, columns.size * columns.inner_size);
  if (!is_large && shorter < kShortestSide) return {};
  axes.insert(axes.end(), {rows, columns});
  return axes;
}

}  // namespace

StridedCopy::StridedCopy(const StridedView& from, const StridedView& to, size_t element_bytes)
    : from_offset_(from.offset * static_cast<int64_t>(element_bytes)),
      to_offset_(to.offset * static_cast<int64_t>(element_bytes)),
      bytes_(from.dims.num_elements() * static_cast<int64_t>(element_bytes)) {
  auto element = static_cast<int64_t>(element_bytes);
  axes_ = merged_axes(from, to, element);
  if (const Axis row = axes_.back(); row.from == element && row.to == element && row.size > 1 &&
                                     (row.size * element == 4 || row.size * element == 8)) {
    // A row as short as a number moves as one.
    element *= row.size;
    axes_.pop_back();
    if (axes_.size() < 2) axes_.insert(axes_.begin(), Axis{1, 0, 0});
  }
  const auto columns = axes_.end() - 1;
  const auto rows = axes_.end() - 2;
  if (columns->from == element && columns->to == element) {
    *columns = {columns->size * element, 1, 1};
  }
  if (auto turned = as_transpose(axes_, element)) {
    axes_ = std::move(*turned);
  } else if (axes_.size() > 2 && rows->size < 8 && rows[-1].size > rows->size) {
    // A call for a handful of rows would not pay. That makes a few passes over the same memory, so
    // they go a band at a time.
    constexpr int64_t kBandBytes = 16 << 10;
    std::iter_swap(rows - 1, rows);
    band_ = std::max<int64_t>(kBandBytes / std::max<int64_t>(std::abs(rows->to), 1), 16);
  }
  plane_ = plane_loop(axes_.end()[-2], axes_.back(), element);
}

int64_t StridedCopy::most_even_parts() const {
  return axes_[axes_[0].size == 1 ? 1 : 0].size / kEvenSteps;
}

void StridedCopy::run(const std::byte* from, std::byte* to, int part, int parts) const {
  if (bytes_ == 0) return;
  from += from_offset_;
  to += to_offset_;
  const int outer = static_cast<int>(axes_.size()) - 2;
  std::array<Axis, kMaxRank> axes;
  std::array<int64_t, kMaxRank> places;
  for (int i = 0; i < outer + 2; ++i) {
    axes[i] = axes_[i];
    places[i] = 0;
  }
  if (parts > 1) {
    Axis& shared = axes[axis_to_share(axes_, parts)];
    const Range share = Range::share(shared.size, part, parts, shared.size < 512 * parts ? 1 : 64);
    if (share.size() == 0) return;
    from += share.begin * shared.from;
    to += share.begin * shared.to;
    shared.size = share.size();
  }

  const Axis all_rows = axes[outer];
  for (int64_t first = 0; first < all_rows.size; first += band_) {
    Axis rows = all_rows;
    rows.size = std::min(all_rows.size - first, band_);
    const std::byte* source = from + first * rows.from;
    std::byte* destination = to + first * rows.to;
    for (int moved = 0; moved >= 0;) {
      plane_(source, destination, rows, axes[outer + 1]);
      // Counts through the outer axes as an odometer does.
      for (moved = outer - 1; moved >= 0; --moved) {
        const Axis& axis = axes[moved];
        const int64_t step = places[moved] + 1 < axis.size ? 1 : -places[moved];
        places[moved] += step;
        source += step * axis.from;
        destination += step * axis.to;
        if (step == 1) break;
      }
    }
  }
}

}  // namespace sluice::kernels
