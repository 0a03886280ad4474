#include "arguments.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "sluice/core/errors.h"

namespace sluice::tools {

std::string Command::usage() const {
  std::string line = "sluice " + name;
  for (const std::string& operand : operands) line += " " + operand;
  return flags.empty() ? line : line + " [FLAGS]";
}

std::string Command::help() const {
  std::string text = cat("Usage: ", usage(), "\n\n", summary, "\n", flags.empty() ? "" : "\n");
  for (const Flag& flag : flags) {
    text += absl::StrFormat("  %-17s %s%s\n", flag.name + " " + flag.value, flag.help,
                            flag.repeats ? ". May repeat" : "");
  }
  return text;
}

Arguments::Arguments(const Command& command, std::span<const std::string> words) {
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!word.starts_with('-')) {
      operands_.push_back(word);
      continue;
    }
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const auto flag = std::ranges::find(command.flags, name, &Flag::name);
    require<UsageError>(flag != command.flags.end(), "unknown flag ", name);
    require<UsageError>(flag->repeats || !has(name), name, " is given twice");
    if (flag->value.empty()) {
      require<UsageError>(equals == std::string::npos, name, " takes no value");
      values_[name].emplace_back();
    } else if (equals != std::string::npos) {
      values_[name].push_back(word.substr(equals + 1));
    } else {
      require<UsageError>(i + 1 < words.size() && !words[i + 1].starts_with("--"), name,
                          " needs a value, ", flag->value);
      values_[name].push_back(words[++i]);
    }
  }
  if (operands_.size() < command.operands.size()) {
    fail<UsageError>(command.operands[operands_.size()], " is missing");
  }
  if (operands_.size() > command.operands.size()) {
    fail<UsageError>("unexpected argument '", operands_[command.operands.size()], "'");
  }
}

std::vector<std::string> Arguments::all(const std::string& flag) const {
  return has(flag) ? values_.at(flag) : std::vector<std::string>();
}

std::optional<std::string> Arguments::text(const std::string& flag) const {
  return has(flag) ? std::optional(values_.at(flag).front()) : std::nullopt;
}

int64_t Arguments::count(const std::string& flag, int64_t fallback, int64_t most) const {
  const std::optional<std::string> given = text(flag);
  if (!given) return fallback;
  int64_t number = 0;
  require<UsageError>(absl::SimpleAtoi(*given, &number) && number >= 0, flag,
                      " needs a whole number that is not negative, not '", *given, "'");
  require<UsageError>(number <= most, flag, " can be at most ", most, ", not ", number);
  return number;
}

double Arguments::positive(const std::string& flag, double fallback) const {
  const std::optional<std::string> given = text(flag);
  if (!given) return fallback;
  double number = 0;
  require<UsageError>(absl::SimpleAtod(*given, &number) && std::isfinite(number) && number > 0,
                      flag, " needs a number above 0, not '", *given, "'");
  return number;
}

}  // namespace sluice::tools
