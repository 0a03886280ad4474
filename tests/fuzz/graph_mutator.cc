// Changes a graph's sizes, values, attributes, dtypes, ops and edges, so that it mostly still runs.

#include <climits>
#include <cmath>

#include "fuzz/targets.h"
#include "sluice/graph/formats/values.h"
#include "sluice/graph/op_def.h"

namespace sluice::fuzz {
namespace {

class Mutator {
 public:
  Mutator(proto::GraphDef& graph, Random& random) : graph_(graph), random_(random) {}

  void mutate() {
    const uint64_t choice = below(20);
    if (choice < 6) return resize_everywhere();
    if (choice < 13) return change_attr();
    if (choice < 14) return retype_everywhere();
    if (choice < 15) return change_op(any_node());
    if (choice < 16) return add_node();
    if (choice < 18) return rewire();
    graph_.mutable_versions()->set_min_consumer(static_cast<int>(below(2 * kDifferentiate)));
  }

 private:
  uint64_t below(uint64_t count) { return random_() % count; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  proto::NodeDef& any_node() { return *graph_.mutable_node(below(graph_.node_size())); }
  std::string any_tensor() { return cat(any_node().name(), below(8) == 0 ? ":1" : ""); }
  proto::DataType any_dtype() {
    using namespace proto;
    return one_of({DT_FLOAT, DT_DOUBLE, DT_INT32, DT_INT64, DT_UINT8, DT_BOOL, DT_STRING, DT_HALF,
                   DT_RESOURCE, DT_INVALID});
  }

  int64_t any_integer() {
    if (below(3) != 0) return static_cast<int64_t>(below(11)) - 3;
    return one_of<int64_t>({0, 13, 16, 17, 33, 64, 65, 130, 1025, 65536, 1 << 30, INT_MAX, INT_MIN,
                            int64_t{1} << 32, int64_t{1} << 40, int64_t{1} << 62, INT64_MAX,
                            INT64_MIN});
  }
  float any_float() { return one_of<float>({0, 1, -1, 0.5, 3, 1e-30, 1e30, INFINITY, NAN}); }

  template <class Visit>
  void for_each_attr(const Visit& visit) {
    for (proto::NodeDef& node : *graph_.mutable_node()) {
      for (proto::Attr& attr : *node.mutable_attr()) visit(*attr.mutable_value());
    }
  }

  // Puts packed elements in the lists, where they can be changed one by one.
  static proto::Tensor& listed(proto::Tensor& tensor) {
    if (!tensor.tensor_content().empty()) {
      const Array value = formats::decode(tensor);
      tensor = formats::encode_padded(value, value.shape());
    }
    return tensor;
  }

  // One size becomes another wherever it stands, so shapes that matched still do.
  void resize_everywhere() {
    std::vector<int64_t> sizes = {1};
    for_each_attr([&](const proto::AttrValue& value) {
      for (const auto& dim : value.shape().dim()) sizes.push_back(dim.size());
    });
    const int64_t from = sizes[below(sizes.size())];
    const int64_t to = below(5) == 0 ? 0 : any_integer();
    const bool in_constants = below(2) == 0;
    for_each_attr([&](proto::AttrValue& value) {
      if (value.has_shape()) {
        for (auto& dim : *value.mutable_shape()->mutable_dim()) {
          if (dim.size() == from) dim.set_size(to);
        }
      } else if (value.has_tensor() && in_constants) {
        proto::Tensor& tensor = listed(*value.mutable_tensor());
        for (int& each : *tensor.mutable_int_val())
          each = each == from ? static_cast<int>(to) : each;
        for (auto& each : *tensor.mutable_int64_val()) each = each == from ? to : each;
      }
    });
  }

  void retype_everywhere() {
    const bool widens = below(3) == 0;
    const proto::DataType from = widens || below(4) == 0 ? proto::DT_INT32 : proto::DT_FLOAT;
    const proto::DataType to = widens ? proto::DT_INT64 : any_dtype();
    for_each_attr([&](proto::AttrValue& value) {
      if (value.type() == from) value.set_type(to);
      if (value.tensor().dtype() != from) return;
      proto::Tensor& tensor = listed(*value.mutable_tensor());
      tensor.set_dtype(to);
      for (const int each : tensor.int_val()) tensor.add_int64_val(each);
      for (const float each : tensor.float_val()) tensor.add_double_val(each);
    });
  }

  template <class List, class Item>
  void change_list(List& list, Item item) {
    if (list.empty() || below(12) == 0) return list.Add(item);
    if (below(12) == 0) return list.RemoveLast();
    list.Set(below(list.size()), item);
  }

  void change_shape(proto::TensorShape& shape) {
    auto& dims = *shape.mutable_dim();
    if (dims.empty() || below(5) == 0) return dims.Add()->set_size(any_integer());
    if (below(5) == 0) return dims.RemoveLast();
    if (below(12) == 0) return shape.set_unknown_rank(!shape.unknown_rank());
    dims.Mutable(below(dims.size()))->set_size(any_integer());
  }

  void change_tensor(proto::Tensor& tensor) {
    if (below(5) == 0) {
      change_shape(*tensor.mutable_tensor_shape());
      if (below(2) == 0) tensor.clear_int_val();
    } else if (tensor.dtype() == proto::DT_INT64) {
      change_list(*tensor.mutable_int64_val(), any_integer());
    } else if (tensor.dtype() == proto::DT_FLOAT) {
      change_list(*tensor.mutable_float_val(), any_float());
    } else {
      change_list(*tensor.mutable_int_val(), static_cast<int>(any_integer()));
    }
  }

  void change_attr() {
    std::vector<proto::AttrValue*> values;
    for_each_attr([&](proto::AttrValue& value) {
      if (value.value_case() != proto::AttrValue::kType || below(10) == 0) values.push_back(&value);
    });
    if (values.empty()) return;
    proto::AttrValue& value = *values[below(values.size())];
    switch (below(30) == 0 ? below(proto::AttrValue::kTensor + 1) : +value.value_case()) {
      case proto::AttrValue::kList:
        return change_list(*value.mutable_list()->mutable_i(), any_integer());
      case proto::AttrValue::kS:
        return value.set_s(one_of({"SAME", "VALID", "EXPLICIT", "NCHW", "SYMMETRIC", ""}));
      case proto::AttrValue::kI:
        return value.set_i(any_integer());
      case proto::AttrValue::kF:
        return value.set_f(any_float());
      case proto::AttrValue::kB:
        return value.set_b(!value.b());
      case proto::AttrValue::kType:
        return value.set_type(any_dtype());
      case proto::AttrValue::kShape:
        return change_shape(*value.mutable_shape());
      case proto::AttrValue::kTensor:
        return change_tensor(listed(*value.mutable_tensor()));
      default:
        return value.Clear();
    }
  }

  void change_op(proto::NodeDef& node) {
    static const std::vector<const OpDef*> kOps = all_ops();
    const OpDef* def = nullptr;
    for (int tries = 0; tries < 8; ++tries) {
      def = kOps[below(kOps.size())];
      if (std::ssize(def->inputs) == node.input_size()) break;
    }
    node.set_op(def->name);
    while (node.input_size() < std::ssize(def->inputs)) node.add_input(any_tensor());
  }

  void add_node() {
    proto::NodeDef node = any_node();
    node.set_name(cat("n", below(1000)));
    for (std::string& input : *node.mutable_input()) {
      if (below(2) == 0) input = any_tensor();
    }
    if (below(3) != 0) change_op(node);
    *graph_.add_node() = std::move(node);
  }

  void rewire() {
    proto::NodeDef& node = any_node();
    auto& inputs = *node.mutable_input();
    if (below(6) == 0 && node.attr_size() > 0) {
      node.mutable_attr()->DeleteSubrange(below(node.attr_size()), 1);
    } else if (inputs.empty() || below(5) == 0) {
      node.add_input(below(2) == 0 ? any_tensor() : "^" + any_node().name());
    } else if (below(5) == 0) {
      inputs.RemoveLast();
    } else {
      *inputs.Mutable(below(inputs.size())) = any_tensor();
    }
  }

  proto::GraphDef& graph_;
  Random& random_;
};

}  // namespace

std::string mutate_graph(const std::string& graph, Random& random) {
  proto::GraphDef message;
  if (!message.ParseFromString(graph) || message.node_size() == 0) return graph;
  try {
    do {
      Mutator(message, random).mutate();
    } while (random() % 3 == 0);
  } catch (const errors::OpError&) {
    return graph;  // It has a malformed constant.
  }
  return message.SerializeAsString();
}

}  // namespace sluice::fuzz
