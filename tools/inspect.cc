#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "commands.h"
#include "model.h"
#include "sluice/core/errors.h"
#include "sluice/graph/formats/graphviz.h"
#include "sluice/graph/node.h"
#include "sluice/graph/op_def.h"
#include "sluice/io/figures/plot.h"

namespace sluice::tools {
namespace {

// Rows of a name and what there is to say about it.
using Section = std::vector<std::pair<std::string, std::string>>;

void print_section(const std::string& title, const Section& rows) {
  if (rows.empty()) return;
  constexpr size_t kWidestColumn = 60;
  size_t width = 0;
  for (const auto& [name, details] : rows) width = std::max(width, name.size());
  std::cout << title << " (" << rows.size() << ")\n";
  for (const auto& [name, details] : rows) {
    std::cout << absl::StrFormat("  %-*s  %s\n", std::min(width, kWidestColumn), name, details);
  }
}

std::string describe(const Tensor& tensor) { return cat(tensor.dtype(), " ", tensor.shape()); }

void inspect_checkpoint(const train::CheckpointReader& reader, const Arguments& arguments) {
  const auto print_value = [&](const std::string& name) {
    const Array value = reader.get_tensor(name);
    std::cout << name << ' ' << value.dtype() << ' ' << value.shape() << '\n' << value << '\n';
  };
  if (arguments.has("--tensor")) {
    for (const std::string& name : arguments.all("--tensor")) print_value(name);
    return;
  }
  constexpr int64_t kMostElementsInline = 4;
  Section variables;
  int64_t elements = 0;
  for (const auto& [name, entry] : reader.variables()) {
    std::string details = cat(entry.dtype, " ", entry.shape);
    const bool is_number = entry.dtype.is_floating() || entry.dtype.is_integer();
    if (is_number && entry.shape.rank() <= 1 && entry.shape.num_elements() <= kMostElementsInline) {
      details += cat(" = ", reader.get_tensor(name));
    }
    variables.emplace_back(name, details);
    elements += std::min(entry.shape.num_elements(), INT64_MAX - elements);
  }
  const bool is_ours = reader.format() == train::CheckpointFormat::kSluice;
  std::cout << "A " << (is_ours ? "Sluice" : "TensorFlow") << " checkpoint of " << elements
            << " values\n";
  print_section("Variables", variables);
  if (!arguments.has("--values")) return;
  for (const auto& [name, entry] : reader.variables()) print_value(name);
}

// A saver's nodes are never run: Sluice restores without them, so they are not ops that it lacks.
std::set<const Node*> find_saver_nodes(const std::vector<Operation>& ops) {
  std::set<std::string> scopes;
  for (const Operation& op : ops) {
    const size_t slash = op.name().rfind('/');
    if (op.type().starts_with("Save") && slash != std::string::npos) {
      scopes.insert(op.name().substr(0, slash + 1));
    }
  }
  std::set<const Node*> nodes;
  for (const Operation& op : ops) {
    const auto after = scopes.upper_bound(op.name());
    if (after != scopes.begin() && op.name().starts_with(*std::prev(after))) {
      nodes.insert(&op.node());
    }
  }
  return nodes;
}

// TensorFlow's functions leave many unused nodes behind, which nobody would fetch.
bool is_by_product(const Node& node) {
  const auto has = [](const Node& any, uint32_t trait) {
    return any.def != nullptr && any.def->has(trait);
  };
  return node.inputs.empty() || node.name.starts_with("gradients") ||
         has(node, kReadsOnlyShapes | kSwitches) || has(*node.inputs[0].node, kVariableHandle);
}

void print_nodes(const std::vector<Operation>& ops) {
  Section rows;
  for (const Operation& op : ops) {
    std::string details = op.type();
    for (const Tensor& output : op.outputs()) details += ", " + describe(output);
    rows.emplace_back(op.name(), details);
  }
  print_section("Nodes", rows);
}

// Lists the ends of the graph, which is where its user's feeds, fetches and targets usually are.
void print_ends(const std::vector<Operation>& ops) {
  std::set<const Node*> used;
  for (const Operation& op : ops) {
    for (const Tensor& input : op.inputs()) used.insert(&input.node());
    for (const Operation& input : op.control_inputs()) used.insert(&input.node());
  }
  Section inputs;
  Section outputs;
  Section targets;
  for (const Operation& op : ops) {
    const Node& node = op.node();
    if (op.type().starts_with("Placeholder")) {
      inputs.emplace_back(op.output().name(),
                          describe(op.output()) + (node.inputs.empty() ? "" : ", has a default"));
    }
    const bool is_initializer =
        !node.inputs.empty() && node.name == node.inputs[0].node->name + "/Assign";
    if (used.contains(&node) || is_initializer) continue;
    if (node.outputs.empty() || op.type().starts_with("Assign")) {
      targets.emplace_back(op.name(), op.type());
    } else if (!is_by_product(node)) {
      outputs.emplace_back(op.output().name(), cat(describe(op.output()), ", from ", op.type()));
    }
  }
  print_section("Inputs", inputs);
  print_section("Outputs", outputs);
  print_section("Targets", targets);
}

void print_defects(const std::vector<Operation>& ops) {
  std::map<std::string, std::vector<std::string>> nodes_by_missing_op;
  Section refused;
  for (const Operation& op : ops) {
    if (op.node().def != nullptr) continue;
    if (find_op(op.type()) == nullptr) {
      nodes_by_missing_op[op.type()].push_back(op.name());
    } else {
      refused.emplace_back(op.node().label(), op.node().defect);
    }
  }
  Section missing;
  for (const auto& [type, names] : nodes_by_missing_op) {
    missing.emplace_back(
        type, names.size() == 1 ? names[0] : cat(names[0], " and ", names.size() - 1, " more"));
  }
  print_section("Ops that Sluice lacks", missing);
  print_section("Other nodes that can't run", refused);
  if (missing.empty() && refused.empty()) std::cout << "Sluice has every op in this graph.\n";
}

void inspect_graph(Model& model) {
  std::vector<Operation> ops = model.session().graph().get_operations();
  std::cout << "A graph of " << ops.size() << " nodes\n";
  const std::set<const Node*> saver_nodes = find_saver_nodes(ops);
  std::erase_if(ops, [&](const Operation& op) { return saver_nodes.contains(&op.node()); });

  for (const auto& [key, signature] : model.signatures()) {
    Section rows;
    for (const auto& [name, tensor] : signature.inputs) {
      rows.emplace_back("input " + name, cat(tensor.name(), " ", describe(tensor)));
    }
    for (const auto& [name, tensor] : signature.outputs) {
      rows.emplace_back("output " + name, cat(tensor.name(), " ", describe(tensor)));
    }
    print_section("Signature " + key, rows);
  }
  print_ends(ops);
  Section variables;
  for (const train::SavedVariable& saved : model.variables()) {
    variables.emplace_back(saved.variable.op().name(), describe(saved.variable));
  }
  std::ranges::sort(variables);
  print_section("Variables", variables);
  print_defects(ops);
}

void inspect(const Arguments& arguments) {
  const std::string& path = arguments.operand(0);
  const bool draws = arguments.has("--graphviz") || arguments.has("--plan");
  const bool wants_values = arguments.has("--tensor") || arguments.has("--values");
  const bool wants_graph = draws || arguments.has("--graph") || arguments.has("--nodes");
  if (wants_values || (is_checkpoint(path) && !wants_graph)) {
    inspect_checkpoint(*train::load_checkpoint(path), arguments);
    return;
  }
  Model model(arguments);
  if (arguments.has("--nodes")) {
    print_nodes(model.session().graph().get_operations());
  } else if (!draws) {
    inspect_graph(model);
  }
  const Request request(arguments);
  if (const auto file = arguments.text("--graphviz")) plot::save_graphviz(as_graphviz(), *file);
  if (const auto file = arguments.text("--plan")) {
    require<UsageError>(!request.everything().empty(),
                        "--plan needs a run to plan: give --target, --fetch or --gradient");
    plot::save_graphviz(model.session().plan_as_graphviz(request.everything(), request.feeds),
                        *file);
  }
}

}  // namespace

Command inspect_command() {
  return {"inspect",
          {"MODEL"},
          cat("Show what a graph or a checkpoint holds, or draw it\n", kModelHelp),
          request_flags({
              {"--tensor", "NAME", "Print this variable of a checkpoint", true},
              {"--values", "", "Print every variable of a checkpoint"},
              {"--graph", "", "Show the graph that was saved with a checkpoint"},
              {"--nodes", "", "List every node of the graph, with its op and shapes"},
              {"--graphviz", "FILE", "Draw the graph, as .dot, .svg or .png"},
              {"--plan", "FILE", "Draw the compiled plan of the targets and fetches"},
          }),
          inspect};
}

}  // namespace sluice::tools
