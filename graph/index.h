#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <vector>

#include "sluice/graph/attrs.h"
#include "sluice/graph/input.h"

namespace sluice {

/// A place along an axis: an integer, a scalar tensor, or none. Negative ones count from the end.
class Position {
 public:
  Position() = default;
  Position(const Tensor& scalar) : value_(scalar) {}
  template <std::integral T>
  Position(const T& number, CallSite site = {}) {
    // `None` equals -1, but Python's `x[1:None]` is not `x[1:-1]`, so it is told by its address.
    if (static_cast<const void*>(&number) != &None) value_ = Input(number, site);
  }

  const Input& value() const { return value_; }

 private:
  Input value_;
};

/// Python's `start:stop:step`, of which any may be left out or `None`.
struct Slice {
  Position start{};
  Position stop{};
  Position step{};
};

enum class IndexMark { kAll, kNewAxis, kEllipsis };
/// Python's `:`.
inline constexpr IndexMark all = IndexMark::kAll;
/// A new axis of size 1. `None` means the same.
inline constexpr IndexMark newaxis = IndexMark::kNewAxis;
/// Python's `...`: all of as many axes as the other entries leave.
inline constexpr IndexMark ellipsis = IndexMark::kEllipsis;

/// One entry between the brackets of a tensor.
///
///     x[-1]            x[-1]
///     x[i]             x[i], where i is a scalar tensor
///     x[1:3]           x[Slice{1, 3}]
///     x[:, 1:]         x[{all, Slice{1}}]
///     x[:n, ::-1]      x[{Slice{.stop = n}, Slice{.step = -1}}]
///     x[..., None]     x[{ellipsis, newaxis}]
class Index {
 public:
  template <std::integral T>
  Index(const T& place, CallSite = {}) : Index(Position(place)) {}
  Index(const Tensor& place, CallSite = {}) : Index(Position(place)) {}
  Index(Slice range, CallSite = {}) : range_(std::move(range)) {}
  Index(IndexMark mark, CallSite = {});

  /// A list of entries as the inputs and masks of the op `StridedSlice`.
  struct Encoded {
    std::vector<Input> begin;
    std::vector<Input> end;
    std::vector<Input> strides;
    Attrs masks;
  };
  static Encoded encode(std::span<const Index> entries);

 private:
  enum Kind { kRange, kPlace, kNewAxis, kEllipsis };

  explicit Index(const Position& place);

  Kind kind_ = kRange;
  Slice range_;
};

}  // namespace sluice
