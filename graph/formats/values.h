#pragma once

#include "sluice/graph/attrs.h"
#include "sluice/proto/graph.pb.h"

// Dtypes, shapes, arrays and attributes, to and from their messages. For the library's own use.
// Decoding throws an `OpError` for a value that is malformed or that Sluice can't hold.
namespace sluice::formats {

DType decode(proto::DataType dtype);
Shape decode(const proto::TensorShape& shape);
Array decode(const proto::Tensor& tensor);
AttrValue decode(const proto::AttrValue& value);

proto::DataType encode(DType dtype);
proto::TensorShape encode(const Shape& shape);
proto::Tensor encode(const Array& array);
proto::AttrValue encode(const AttrValue& value);

/// Whether `tensor` lists far fewer elements than its shape has, leaving the last one to repeat.
/// Decoding it would take memory out of all proportion to the file.
bool is_mostly_padding(const proto::Tensor& tensor);
/// The elements that `tensor` lists, as a vector. If it lists none, one zero.
Array listed_elements(const proto::Tensor& tensor);
/// The reverse: a tensor of `shape` that lists only `elements`.
proto::Tensor encode_padded(const Array& elements, const Shape& shape);

/// Makes each byte of a bool array that came from a file 0 or 1, as C++ requires.
void normalize_bools(Array& array);

/// Null if `node` has no such attribute.
const proto::AttrValue* find_attr(const proto::NodeDef& node, std::string_view name);
/// Adds or replaces.
void set_attr(proto::NodeDef& node, const Attr& attr);
void remove_attr(proto::NodeDef& node, std::string_view name);

}  // namespace sluice::formats
