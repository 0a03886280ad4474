#include "sluice/core/shape.h"

#include <algorithm>
#include <ostream>

#include "sluice/core/errors.h"

namespace sluice {
namespace {

void require_rank_within_limit(int64_t rank) {
  require(rank <= kMaxRank, "rank ", rank, " is above the limit of ", kMaxRank);
}

int64_t checked_size(int64_t size) {
  require(size >= None, "a size can't be ", size);
  return size;
}

}  // namespace

Shape::Shape(std::span<const int64_t> dims) {
  require_rank_within_limit(std::ssize(dims));
  for (int64_t size : dims) dims_[rank_++] = checked_size(size);
}

Shape Shape::unknown() { return of_rank(None); }

Shape Shape::of_rank(int64_t rank) {
  require_rank_within_limit(rank);
  Shape shape;
  shape.rank_ = static_cast<int>(std::max(rank, None));
  shape.dims_.fill(None);
  return shape;
}

bool Shape::is_fully_defined() const {
  return has_rank() && std::find(begin(), end(), None) == end();
}

int64_t Shape::num_elements() const {
  if (!is_fully_defined()) return None;
  // Sizes beside a zero count toward the limit too, so that no stride of the shape overflows.
  int64_t product = 1;
  bool is_empty = false;
  for (int64_t size : *this) {
    is_empty |= size == 0;
    if (size != 0 && __builtin_mul_overflow(product, size, &product)) {
      fail<errors::ResourceExhaustedError>("a tensor of shape ", *this, " is too large");
    }
  }
  return is_empty ? 0 : product;
}

std::vector<int64_t> Shape::as_list() const {
  require(has_rank(), "as_list() needs a shape of known rank");
  return {begin(), end()};
}

void Shape::set(int64_t axis, int64_t size) {
  if (has_rank()) dims_[index_of(axis)] = checked_size(size);
}

void Shape::push_back(int64_t size) { insert(-1, size); }

void Shape::insert(int64_t axis, int64_t size) {
  if (!has_rank()) return;
  require_rank_within_limit(rank_ + 1);
  if (axis < -rank_ - 1 || axis > rank_) fail_axis(axis);
  const int64_t at = axis < 0 ? axis + rank_ + 1 : axis;
  std::copy_backward(dims_.begin() + at, dims_.begin() + rank_, dims_.begin() + rank_ + 1);
  dims_[at] = checked_size(size);
  ++rank_;
}

void Shape::erase(int64_t axis) {
  if (!has_rank()) return;
  const int at = index_of(axis);
  std::copy(dims_.begin() + at + 1, dims_.begin() + rank_, dims_.begin() + at);
  --rank_;
}

Shape Shape::slice(int first, int last) const {
  if (!has_rank()) return *this;
  const auto place = [&](int axis) { return std::clamp(axis < 0 ? axis + rank_ : axis, 0, rank_); };
  return Shape(std::span(begin() + place(first), begin() + std::max(place(first), place(last))));
}

Shape Shape::concatenate(const Shape& other) const {
  if (!other.has_rank()) return other;
  Shape result = *this;
  for (int64_t size : other) result.push_back(size);
  return result;
}

bool Shape::is_compatible_with(const Shape& other) const {
  if (!has_rank() || !other.has_rank()) return true;
  return std::equal(begin(), end(), other.begin(), other.end(),
                    [](int64_t a, int64_t b) { return a == b || a == None || b == None; });
}

Shape Shape::merge_with(const Shape& other) const {
  require(is_compatible_with(other), "shapes ", *this, " and ", other, " must be equal");
  if (!has_rank()) return other;
  Shape result = *this;
  for (int axis = 0; axis < rank_; ++axis) result.dims_[axis] = std::max(dims_[axis], other[axis]);
  return result;
}

Shape Shape::most_specific_compatible_shape(const Shape& other) const {
  if (rank_ != other.rank_) return unknown();
  Shape result = *this;
  for (int axis = 0; axis < rank_; ++axis) {
    if (dims_[axis] != other.dims_[axis]) result.dims_[axis] = None;
  }
  return result;
}

Shape Shape::with_rank(int rank) const {
  require(!has_rank() || rank_ == rank, "shape ", *this, " must have rank ", rank);
  return has_rank() ? *this : of_rank(rank);
}

void Shape::fail_axis(int64_t axis) const {
  fail("axis ", axis, " is out of range for shape ", *this);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown();
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = -1; axis >= -std::min(a.rank(), b.rank()); --axis) {
    const int64_t low = std::min(a[axis], b[axis]);
    const int64_t high = std::max(a[axis], b[axis]);
    require(low == high || low == None || low == 1 || high == 1, "shapes ", a, " and ", b,
            " can't be broadcast together");
    result.set(axis, high == 1 ? low : high);
  }
  return result;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  if (!shape.has_rank()) return out << "<unknown>";
  std::string text;
  for (int64_t size : shape) {
    text += text.empty() ? "" : ",";
    text += size == None ? "?" : std::to_string(size);
  }
  return out << '[' << text << ']';
}

}  // namespace sluice
