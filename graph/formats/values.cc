#include "sluice/graph/formats/values.h"

#include <algorithm>
#include <cstring>

#include "sluice/core/errors.h"
#include "sluice/core/memory.h"

namespace sluice::formats {
namespace {

constexpr int kReferenceOffset = proto::DT_FLOAT_REF - proto::DT_FLOAT;

// Calls `visitor.operator()<T>(list)` with the list in which `tensor` keeps its elements.
template <class Visitor>
auto visit_list(const proto::Tensor& tensor, const Visitor& visitor) {
  switch (decode(tensor.dtype()).id()) {
    case DType::kFloat32:
      return visitor.template operator()<float>(tensor.float_val());
    case DType::kFloat64:
      return visitor.template operator()<double>(tensor.double_val());
    case DType::kInt32:
      return visitor.template operator()<int32_t>(tensor.int_val());
    case DType::kUint8:
      return visitor.template operator()<uint8_t>(tensor.int_val());
    case DType::kInt64:
      return visitor.template operator()<int64_t>(tensor.int64_val());
    case DType::kBool:
      return visitor.template operator()<bool>(tensor.bool_val());
    case DType::kString:
      return visitor.template operator()<std::string>(tensor.string_val());
    default:
      fail<errors::UnimplementedError>("Sluice lacks the dtype ",
                                       proto::DataType_Name(tensor.dtype()));
  }
}

int64_t count_listed(const proto::Tensor& tensor) {
  return visit_list(tensor, []<class T>(const auto& list) { return list.size(); });
}

// The listed elements, with the last repeated to make `count`.
Array pad_list(const proto::Tensor& tensor, int64_t count) {
  return visit_list(tensor, [&]<class T>(const auto& list) {
    std::vector<T> elements(list.begin(), list.end());
    elements.resize(count, list.empty() ? T{} : T(elements.back()));
    return Array(elements);
  });
}

Shape checked_shape(const proto::Tensor& tensor) {
  const Shape shape = decode(tensor.tensor_shape());
  require(shape.is_fully_defined(), "a constant needs a known shape, but has ", shape);
  require(count_listed(tensor) <= shape.num_elements(), "a constant of shape ", shape, " lists ",
          count_listed(tensor), " elements");
  return shape;
}

AttrValue decode_list(const proto::AttrValue::List& list) {
  require<errors::UnimplementedError>(list.tensor().empty() && list.func().empty(),
                                      "Sluice has no lists of tensors or of functions");
  if (!list.s().empty()) return std::vector<std::string>(list.s().begin(), list.s().end());
  if (!list.f().empty()) return std::vector<float>(list.f().begin(), list.f().end());
  if (!list.b().empty()) return std::vector<bool>(list.b().begin(), list.b().end());
  if (!list.type().empty()) {
    std::vector<DType> dtypes;
    for (const int dtype : list.type()) dtypes.push_back(decode(proto::DataType(dtype)));
    return dtypes;
  }
  if (!list.shape().empty()) {
    std::vector<Shape> shapes;
    for (const proto::TensorShape& shape : list.shape()) shapes.push_back(decode(shape));
    return shapes;
  }
  return std::vector<int64_t>(list.i().begin(), list.i().end());
}

struct AttrEncoder {
  void operator()(bool value) { out.set_b(value); }
  void operator()(int64_t value) { out.set_i(value); }
  void operator()(float value) { out.set_f(value); }
  void operator()(const std::string& value) { out.set_s(value); }
  void operator()(DType value) { out.set_type(encode(value)); }
  void operator()(const Shape& value) { *out.mutable_shape() = encode(value); }
  void operator()(const Array& value) { *out.mutable_tensor() = encode(value); }
  void operator()(const OpaqueAttr&) { fail("An opaque attribute can't be written to a file"); }
  template <class T>
  void operator()(const std::vector<T>& items) {
    proto::AttrValue::List& list = *out.mutable_list();
    for (const T& item : items) append(list, item);
  }

  static void append(proto::AttrValue::List& list, bool item) { list.add_b(item); }
  static void append(proto::AttrValue::List& list, int64_t item) { list.add_i(item); }
  static void append(proto::AttrValue::List& list, float item) { list.add_f(item); }
  static void append(proto::AttrValue::List& list, const std::string& item) { list.add_s(item); }
  static void append(proto::AttrValue::List& list, DType item) { list.add_type(encode(item)); }
  static void append(proto::AttrValue::List& list, const Shape& item) {
    *list.add_shape() = encode(item);
  }

  proto::AttrValue& out;
};

}  // namespace

DType decode(proto::DataType dtype) {
  return static_cast<DType::Id>(dtype > kReferenceOffset ? dtype - kReferenceOffset : dtype);
}

Shape decode(const proto::TensorShape& shape) {
  if (shape.unknown_rank()) return Shape::unknown();
  std::vector<int64_t> dims;
  for (const proto::TensorShape::Dim& dim : shape.dim()) dims.push_back(dim.size());
  return dims;
}

Array decode(const proto::Tensor& tensor) {
  const Shape shape = checked_shape(tensor);
  const DType dtype = decode(tensor.dtype());
  const std::string& content = tensor.tensor_content();
  if (content.empty()) {
    require(!is_mostly_padding(tensor), "a tensor of shape ", shape, " lists only ",
            count_listed(tensor), " elements");
    return pad_list(tensor, shape.num_elements()).reshape(shape);
  }
  require<errors::UnimplementedError>(dtype != string, "its strings are packed, not listed");
  require(content.size() == byte_size(dtype, shape), "a constant of ", dtype, shape, " has ",
          content.size(), " bytes");
  Array array = Array::empty(dtype, shape);
  std::memcpy(array.bytes(), content.data(), content.size());
  normalize_bools(array);
  return array;
}

AttrValue decode(const proto::AttrValue& value) {
  switch (value.value_case()) {
    case proto::AttrValue::kList:
      return decode_list(value.list());
    case proto::AttrValue::kS:
      return value.s();
    case proto::AttrValue::kI:
      return value.i();
    case proto::AttrValue::kF:
      return value.f();
    case proto::AttrValue::kB:
      return value.b();
    case proto::AttrValue::kType:
      return decode(value.type());
    case proto::AttrValue::kShape:
      return decode(value.shape());
    case proto::AttrValue::kTensor:
      return decode(value.tensor());
    case proto::AttrValue::VALUE_NOT_SET:  // How the oldest graphs write an empty list.
      return std::vector<int64_t>();
    default:
      fail<errors::UnimplementedError>("Sluice doesn't call graph functions");
  }
}

proto::DataType encode(DType dtype) { return static_cast<proto::DataType>(dtype.id()); }

proto::TensorShape encode(const Shape& shape) {
  proto::TensorShape message;
  message.set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape) message.add_dim()->set_size(size);
  return message;
}

proto::Tensor encode(const Array& array) {
  // Tools that read graphs expect a scalar in the lists, where TensorFlow puts it.
  if (array.dtype() == string || array.size() <= 1) return encode_padded(array, array.shape());
  proto::Tensor tensor;
  tensor.set_dtype(encode(array.dtype()));
  *tensor.mutable_tensor_shape() = encode(array.shape());
  tensor.set_tensor_content(array.bytes(), array.nbytes());
  return tensor;
}

proto::AttrValue encode(const AttrValue& value) {
  proto::AttrValue message;
  std::visit(AttrEncoder{message}, value);
  return message;
}

bool is_mostly_padding(const proto::Tensor& tensor) {
  constexpr int64_t kFreePadding = 1024;
  return tensor.tensor_content().empty() &&
         checked_shape(tensor).num_elements() - count_listed(tensor) > kFreePadding;
}

Array listed_elements(const proto::Tensor& tensor) {
  return pad_list(tensor, std::max<int64_t>(count_listed(tensor), 1));
}

proto::Tensor encode_padded(const Array& elements, const Shape& shape) {
  proto::Tensor tensor;
  tensor.set_dtype(encode(elements.dtype()));
  *tensor.mutable_tensor_shape() = encode(shape);
  const auto add = [](auto* list, const auto& items) { list->Add(items.begin(), items.end()); };
  switch (elements.dtype().id()) {
    case DType::kFloat32:
      add(tensor.mutable_float_val(), elements.span<float>());
      break;
    case DType::kFloat64:
      add(tensor.mutable_double_val(), elements.span<double>());
      break;
    case DType::kInt64:
      add(tensor.mutable_int64_val(), elements.span<int64_t>());
      break;
    case DType::kBool:
      add(tensor.mutable_bool_val(), elements.span<bool>());
      break;
    case DType::kString:
      add(tensor.mutable_string_val(), elements.to_vector<std::string>());
      break;
    default:
      add(tensor.mutable_int_val(), elements.to_vector<int32_t>());
  }
  return tensor;
}

void normalize_bools(Array& array) {
  if (array.dtype() != bool_) return;
  for (std::byte& byte : std::span(array.bytes(), array.nbytes())) {
    byte = std::min(byte, std::byte{1});
  }
}

const proto::AttrValue* find_attr(const proto::NodeDef& node, std::string_view name) {
  const auto found = std::ranges::find(node.attr(), name, &proto::Attr::key);
  return found == node.attr().end() ? nullptr : &found->value();
}

void set_attr(proto::NodeDef& node, const Attr& attr) {
  remove_attr(node, attr.name);
  proto::Attr& entry = *node.add_attr();
  entry.set_key(attr.name);
  *entry.mutable_value() = encode(attr.value);
}

void remove_attr(proto::NodeDef& node, std::string_view name) {
  auto& attrs = *node.mutable_attr();
  attrs.erase(std::remove_if(attrs.begin(), attrs.end(),
                             [&](const proto::Attr& attr) { return attr.key() == name; }),
              attrs.end());
}

}  // namespace sluice::formats
