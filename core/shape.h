#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <vector>

namespace sluice {

/// A size that is not known yet.
inline constexpr int64_t None = -1;

inline constexpr int kMaxRank = 12;

/// The sizes of a tensor. While a graph is built, a size or even the rank may be unknown.
/// Wherever a method takes an axis, a negative one counts from the end.
class Shape {
 public:
  /// A scalar.
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  Shape(const std::vector<int64_t>& dims) : Shape(std::span(dims)) {}
  explicit Shape(std::span<const int64_t> dims);

  /// Unknown rank.
  static Shape unknown();
  /// `rank` unknown sizes, or unknown rank if that is `None`.
  static Shape of_rank(int64_t rank);

  bool has_rank() const { return rank_ >= 0; }
  /// `None` if unknown.
  int rank() const { return rank_; }
  bool is_fully_defined() const;
  /// `None` unless fully defined. Throws if the product overflows.
  int64_t num_elements() const;

  /// The size along `axis`; `None` if that or the rank is unknown.
  int64_t operator[](int64_t axis) const { return has_rank() ? dims_[index_of(axis)] : None; }
  /// `axis` counted from the front. Throws if it is out of range.
  int index_of(int64_t axis) const {
    if (axis < -rank_ || axis >= rank_) fail_axis(axis);
    return static_cast<int>(axis < 0 ? axis + rank_ : axis);
  }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + (has_rank() ? rank_ : 0); }
  std::vector<int64_t> as_list() const;

  // Edits. On an unknown rank they do nothing, so inference seldom needs to ask.
  void set(int64_t axis, int64_t size);
  void push_back(int64_t size);
  /// The new size lands at `axis` of the result.
  void insert(int64_t axis, int64_t size);
  void erase(int64_t axis);

  /// Axes [first, last), clamped as Python's slices are.
  Shape slice(int first, int last = kMaxRank) const;
  Shape concatenate(const Shape& other) const;

  bool is_compatible_with(const Shape& other) const;
  /// What both shapes know together. Throws if they disagree.
  Shape merge_with(const Shape& other) const;
  /// What both shapes have in common.
  Shape most_specific_compatible_shape(const Shape& other) const;
  /// This shape, known to have `rank` axes. Throws if it has another rank.
  Shape with_rank(int rank) const;

  bool operator==(const Shape& other) const {
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (dims_[axis] != other.dims_[axis]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] void fail_axis(int64_t axis) const;

  int rank_ = 0;
  std::array<int64_t, kMaxRank> dims_{};
};

using TensorShape = Shape;

/// The shape of an elementwise result, by NumPy's rules. Throws if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Prints as `[?,784]`, or `<unknown>`.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace sluice
