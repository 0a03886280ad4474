#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

// Abseil's flags are global and keep only their last value. Ours belong to a command, and repeat.
namespace sluice::tools {

/// A mistake on the command line, as opposed to one in a file.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Flag {
  std::string name;
  /// What the help calls its value. A flag without one is a switch.
  std::string value;
  std::string help;
  bool repeats = false;
};

class Arguments;

struct Command {
  std::string usage() const;
  std::string help() const;

  std::string name;
  std::vector<std::string> operands;
  std::string summary;
  std::vector<Flag> flags;
  void (*run)(const Arguments&);
};

/// What follows a command's name. `--flag value` and `--flag=value` are the same.
class Arguments {
 public:
  /// Throws `UsageError`.
  Arguments(const Command& command, std::span<const std::string> words);

  const std::string& operand(int i) const { return operands_[i]; }
  bool has(const std::string& flag) const { return values_.contains(flag); }
  std::vector<std::string> all(const std::string& flag) const;
  std::optional<std::string> text(const std::string& flag) const;
  /// A whole number from 0 to `most`.
  int64_t count(const std::string& flag, int64_t fallback, int64_t most = INT64_MAX) const;
  /// A finite number above 0.
  double positive(const std::string& flag, double fallback) const;

 private:
  std::vector<std::string> operands_;
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace sluice::tools
