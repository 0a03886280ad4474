#include <absl/strings/str_join.h>

#include <iostream>

#include "commands.h"
#include "sluice/core/text.h"
#include "sluice/graph/op_def.h"

namespace sluice::tools {
namespace {

std::string describe(DTypes allowed) {
  std::vector<std::string> names;
  for (const DType dtype : {float32, float64, int32, int64, uint8, bool_, string}) {
    if (allowed.contains(dtype)) names.push_back(dtype.name());
  }
  const std::string list = absl::StrJoin(names, ", ");
  if (list == "float32, float64") return "float";
  if (list == "int32, int64") return "index";
  if (list == "float32, float64, int32, int64, uint8") return "number";
  if (list == "float32, float64, int32, int64, uint8, bool") return "number, bool";
  return list == "float32, float64, int32, int64, uint8, bool, string" ? "any" : list;
}

// Neighbours that allow the same dtypes share one note of them: `a`, `b` (float).
std::string describe_inputs(const OpDef& def) {
  std::string text;
  for (size_t i = 0; i < def.inputs.size(); ++i) {
    const Arg& arg = def.inputs[i];
    text += cat(i == 0 ? "" : ", ", "`", arg.name, arg.count_attr.empty() ? "" : "...", "`");
    const std::string dtypes = describe(arg.allowed);
    const bool ends_group =
        i + 1 == def.inputs.size() || describe(def.inputs[i + 1].allowed) != dtypes;
    if (ends_group && !dtypes.empty()) text += " (" + dtypes + ")";
  }
  return text;
}

bool is_differentiable(const OpDef& def) {
  const auto* function = def.gradient.target<void (*)(Backward&)>();
  return def.gradient && (function == nullptr || *function != no_gradient);
}

void print_ops(const Arguments& /*arguments*/) {
  std::cout << "# Ops\n\n"
               "Each op has the name, attributes and meaning that it has in TensorFlow 1.14.\n"
               "A *float* is float32 or float64, an *index* is int32 or int64, and a *number* is "
               "any of those or uint8.\n"
               "`build/bin/sluice ops > docs/ops.md` generates this page from the op list.\n\n"
               "| Op | Inputs | Gradient |\n| --- | --- | --- |\n";
  for (const OpDef* def : all_ops()) {
    if (def->name.starts_with('_')) continue;
    std::cout << "| " << def->name << " | " << describe_inputs(*def) << " | "
              << (is_differentiable(*def) ? "yes" : "none") << " |\n";
  }
}

}  // namespace

Command ops_command() { return {"ops", {}, "Print the table of ops, as Markdown", {}, print_ops}; }

}  // namespace sluice::tools
