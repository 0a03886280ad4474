#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/graph/graph.h"

namespace sluice {

namespace proto {
class GraphDef;
}

/// A graph as data, in the form that TensorFlow's `.pb` and `.pbtxt` files hold.
class GraphDef {
 public:
  GraphDef();
  explicit GraphDef(proto::GraphDef message);

  /// Takes the binary form or the text form. Throws `DataLossError` if `bytes` is neither.
  void ParseFromString(std::string_view bytes);
  /// The binary form.
  std::string SerializeAsString() const;
  /// The text form.
  std::string DebugString() const;

  int node_size() const;
  /// For code that includes `sluice/proto/graph.pb.h`.
  const proto::GraphDef& message() const { return *message_; }

 private:
  std::shared_ptr<const proto::GraphDef> message_;
};

GraphDef as_graph_def(const Graph& graph = get_default_graph());

/// Reads a binary or text file.
GraphDef read_graph(const std::string& path);

struct WriteGraphOptions {
  bool as_text = true;
};
/// Writes the file `name` in the folder `logdir`, which is made if need be, and gives its path.
std::string write_graph(const GraphDef& graph_def, const std::string& logdir,
                        const std::string& name, const WriteGraphOptions& options = {});
std::string write_graph(const Graph& graph, const std::string& logdir, const std::string& name,
                        const WriteGraphOptions& options = {});

namespace train {
using sluice::write_graph;
}

struct ImportOptions {
  /// Tensors of the default graph that take the place of the named ones of the imported graph.
  std::map<std::string, Tensor> input_map{};
  /// Names of tensors (`logits:0`) or operations (`train`) to give back.
  std::vector<std::string> return_elements{};
  /// The name scope of the new nodes. Empty keeps their names as they are.
  std::string name = "import";
};

/// A tensor that an import gives back. For an operation's name it is null, and only `op()` is set.
class GraphElement : public Tensor {
 public:
  explicit GraphElement(const Tensor& tensor) : Tensor(tensor), op_(tensor) {}
  explicit GraphElement(Operation op) : op_(std::move(op)) {}

  const Operation& op() const { return op_; }

 private:
  Operation op_;
};

/// Adds the nodes of `graph_def` to the default graph. One that Sluice can't run is added too, and
/// is an error only for a run that needs it.
std::vector<GraphElement> import_graph_def(const GraphDef& graph_def,
                                           const ImportOptions& options = {});

}  // namespace sluice
