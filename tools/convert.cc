#include <filesystem>
#include <iostream>

#include "commands.h"
#include "model.h"
#include "sluice/core/errors.h"
#include "sluice/session/saving/freeze.h"

namespace sluice::tools {
namespace {

using train::CheckpointFormat;

void convert_checkpoint(const std::string& input, const std::string& output,
                        std::optional<CheckpointFormat> format) {
  const std::unique_ptr<train::CheckpointReader> reader = train::load_checkpoint(input);
  train::CheckpointContents contents{.counters = reader->counters(),
                                     .meta_graph = reader->meta_graph()};
  for (const auto& [name, entry] : reader->variables()) {
    contents.variables[name] = reader->get_tensor(name);
  }
  if (!format) {
    format = reader->format() == CheckpointFormat::kSluice ? CheckpointFormat::kTensorFlow
                                                           : CheckpointFormat::kSluice;
  }
  train::write_checkpoint(output, contents, *format);
  std::cout << "Wrote " << contents.variables.size() << " variables to '" << output << "', in "
            << (format == CheckpointFormat::kSluice ? "Sluice" : "TensorFlow") << "'s format\n";
}

void freeze(const Arguments& arguments, const std::string& output) {
  Model model(arguments);
  std::vector<std::string> names;
  for (const std::string& name : arguments.all("--freeze")) {
    names.push_back(find_operation(name).name());
  }
  const GraphDef frozen =
      graph_util::convert_variables_to_constants(model.session(), as_graph_def(), names);
  write_graph(frozen, "", output, {.as_text = output.ends_with("txt")});
  std::cout << "Wrote a frozen graph of " << frozen.node_size() << " nodes to '" << output << "'\n";
}

void convert(const Arguments& arguments) {
  const std::string& input = arguments.operand(0);
  const std::string& output = arguments.operand(1);
  std::error_code ignored;
  require<UsageError>(!std::filesystem::equivalent(input, output, ignored),
                      "OUTPUT would replace INPUT");
  if (arguments.has("--freeze")) {
    require<UsageError>(!arguments.has("--format"), "--format is for checkpoints, not --freeze");
    freeze(arguments, output);
  } else {
    require<UsageError>(!arguments.has("--restore") && !arguments.has("--setup"),
                        "--restore and --setup need --freeze");
    convert_checkpoint(input, output, format_flag(arguments));
  }
}

}  // namespace

Command convert_command() {
  return {
      "convert",
      {"INPUT", "OUTPUT"},
      "Write a checkpoint in the other format, or freeze a model\n"
      "With --freeze, INPUT is a model, as for `sluice run`, and OUTPUT is a GraphDef,\n"
      "which is text if its name ends in .pbtxt.",
      model_flags({
          {"--freeze", "NODE", "Keep what this output needs, with variables as constants", true},
          {"--format", "FORMAT", "sluice or tensorflow; by default the one that INPUT is not in"},
      }),
      convert};
}

}  // namespace sluice::tools
