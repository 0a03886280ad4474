#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sluice/core/array.h"
#include "sluice/proto/saving.pb.h"

// The parts of TensorFlow's partitioned variables. For the library's own use.
namespace sluice::saving {

/// A box inside a larger array.
class Slice {
 public:
  struct Extent {
    int64_t start = 0;
    /// `None` is the whole axis.
    int64_t length = None;
  };

  /// Throws unless the extents lie inside `whole`.
  Slice(const Shape& whole, std::vector<Extent> extents);
  /// From the form that `SavedVariable::slice` has.
  static Slice parse(const std::string& text);

  const Shape& whole_shape() const { return whole_; }
  const Shape& shape() const { return shape_; }

  Array copy_out_of(const Array& whole) const;
  void copy_into(Array& whole, const Array& part) const;

  /// The key under which a TensorFlow checkpoint lists this part of the variable `name`.
  std::string key(const std::string& name) const;

 private:
  template <class Copy>
  void for_each_row(DType dtype, const Copy& copy) const;

  Shape whole_;
  Shape shape_;
  std::vector<Extent> extents_;
};

/// A variable of the checkpoint `path`, from its parts. Throws `DataLossError`, before it
/// allocates, unless they add up to the whole and that takes at most `most_bytes`.
Array join_parts(DType dtype, const Shape& shape,
                 const google::protobuf::RepeatedPtrField<proto::TensorSlice>& parts,
                 uint64_t most_bytes, const std::string& path,
                 const std::function<Array(const Slice&)>& read_part);

}  // namespace sluice::saving
