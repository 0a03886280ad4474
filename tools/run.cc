#include <iostream>

#include "commands.h"
#include "model.h"
#include "sluice/core/errors.h"
#include "sluice/io/npy.h"

namespace sluice::tools {
namespace {

void run(const Arguments& arguments) {
  const int64_t steps = arguments.count("--steps", 1);
  const auto format = format_flag(arguments).value_or(train::CheckpointFormat::kSluice);
  require<UsageError>(std::ranges::any_of(std::array{"--target", "--fetch", "--gradient", "--save",
                                                     "--setup", "--out"},
                                          [&](const char* flag) { return arguments.has(flag); }),
                      "nothing to run: give --fetch, --gradient or --target");
  Model model(arguments);
  const Request request(arguments);
  Session& sess = model.session();

  for (int64_t step = 0; step < steps && !request.targets.empty(); ++step) {
    sess.run(request.targets, request.feeds);
  }
  // Before the fetches, so that a mistake in one doesn't cost the training.
  if (const auto path = arguments.text("--save")) model.save(*path, format);

  std::vector<Array> values;
  if (!request.fetches.empty()) values = sess.run(request.fetches, request.feeds);
  const std::optional<std::string> out = arguments.text("--out");
  io::NamedArrays results;
  for (size_t i = 0; const std::string& name : request.fetch_names) {
    const Array& value = results[name] = values[i++];
    if (!out) std::cout << name << ' ' << value.dtype() << value.shape() << '\n' << value << '\n';
  }
  if (out) io::save_npz(*out, results);
}

}  // namespace

Command run_command() {
  return {
      "run",
      {"MODEL"},
      cat("Run a model's targets, then compute its fetches and gradients\n", kModelHelp),
      request_flags({
          {"--steps", "N", "Run the targets together N times; by default once"},
          {"--out", "OUT.npz", "Store the results here, instead of printing them"},
          {"--save", "PATH", "Save the variables to this checkpoint after the targets have run"},
          {"--format", "FORMAT", "The format of that checkpoint: sluice (default) or tensorflow"},
          {"--check-nans", "", "Stop at the first op that makes a NaN, and name it"},
      }),
      run};
}

}  // namespace sluice::tools
