#include "sluice/keras/spec.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "sluice/core/errors.h"

namespace sluice::keras {
namespace {

template <class T>
const T* find(const Spec& spec, const std::string& key) {
  const auto found = spec.config.find(key);
  return found == spec.config.end() ? nullptr : std::get_if<T>(&found->second);
}

template <class T>
const T& get(const Spec& spec, const std::string& key, const char* kind) {
  const T* value = find<T>(spec, key);
  require(value != nullptr, spec.class_name, "'s ", key, " should be ", kind);
  return *value;
}

}  // namespace

double Spec::number(const std::string& key) const {
  const auto* whole = find<int64_t>(*this, key);
  return whole != nullptr ? static_cast<double>(*whole) : get<double>(*this, key, "a number");
}

bool Spec::flag(const std::string& key) const { return get<bool>(*this, key, "true or false"); }

const std::string& Spec::text(const std::string& key) const {
  return get<std::string>(*this, key, "text");
}

std::optional<int64_t> Spec::seed() const {
  const auto* seed = find<int64_t>(*this, "seed");
  return seed != nullptr ? std::optional(*seed) : std::nullopt;
}

bool Spec::is_on(const std::string& key) const {
  const auto found = config.find(key);
  if (found == config.end()) return false;
  const Value& value = found->second;
  return value != Value() && value != Value(false) && value != Value(int64_t{0}) &&
         value != Value(0.0);
}

Spec Spec::overridden_by(const Spec& given) const {
  Spec result = *this;
  for (const auto& [key, value] : given.config) {
    if (config.contains(key) && value != Value()) result.config[key] = value;
  }
  return result;
}

bool detail::is_same_name(std::string_view a, std::string_view b) {
  const auto plain = [](std::string_view name) {
    std::string letters = absl::AsciiStrToLower(std::string(name));
    std::erase(letters, '_');
    return letters;
  };
  return plain(a) == plain(b);
}

void detail::fail_unknown(std::string_view kind, std::string_view name,
                          const std::vector<std::string_view>& known) {
  fail<errors::UnimplementedError>("Sluice has no ", kind, " '", name, "'; it has ",
                                   absl::StrJoin(known, ", ", absl::StreamFormatter()));
}

}  // namespace sluice::keras
