// The `sluice` command. docs/command.md is its manual.

#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>

#include "commands.h"
#include "sluice/core/cpu.h"

namespace sluice::tools {
namespace {

constexpr int kSuccess = 0;
constexpr int kBadInput = 1;
constexpr int kBadUsage = 2;

std::string overview(const std::vector<Command>& commands) {
  std::string text =
      "Usage: sluice COMMAND ...\n\n"
      "Runs, times, inspects and converts the models of Sluice and TensorFlow 1.\n\n";
  for (const Command& command : commands) {
    const std::string first_line = command.summary.substr(0, command.summary.find('\n'));
    text += absl::StrFormat("  %-9s %s\n", command.name, first_line);
  }
  return text +
         "\n`sluice COMMAND --help` lists a command's flags; `sluice --version`, the version.\n";
}

bool asks_for_help(const std::string& word) { return word == "--help" || word == "-h"; }

int execute(const Command& command, std::span<const std::string> words) {
  try {
    command.run(Arguments(command, words));
    return kSuccess;
  } catch (const UsageError& error) {
    std::cerr << "sluice " << command.name << ": " << error.what() << "\nUsage: " << command.usage()
              << "\n`sluice " << command.name << " --help` says more.\n";
    return kBadUsage;
  }
}

int dispatch(std::span<const std::string> words) {
  const std::vector<Command> commands = {run_command(), bench_command(), inspect_command(),
                                         convert_command(), ops_command()};
  if (words.empty()) {
    std::cerr << overview(commands);
    return kBadUsage;
  }
  if (words[0] == "--version") {
    std::cout << "sluice " SLUICE_VERSION " (" << instruction_set() << ")\n";
    return kSuccess;
  }
  const bool starts_with_help = words[0] == "help" || asks_for_help(words[0]);
  if (starts_with_help && words.size() == 1) {
    std::cout << overview(commands);
    return kSuccess;
  }
  const std::string& name = words[starts_with_help ? 1 : 0];
  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end()) {
    std::cerr << "sluice: unknown command '" << name << "'\n" << overview(commands);
    return kBadUsage;
  }
  if (starts_with_help || std::ranges::any_of(words, asks_for_help)) {
    std::cout << command->help();
    return kSuccess;
  }
  return execute(*command, words.subspan(1));
}

}  // namespace
}  // namespace sluice::tools

int main(int argc, char** argv) {
  try {
    return sluice::tools::dispatch(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const std::bad_alloc&) {
    std::cerr << "sluice: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "sluice: " << error.what() << '\n';
  }
  return sluice::tools::kBadInput;
}
