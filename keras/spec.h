#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace sluice::keras {

/// An initializer, loss or optimizer as Keras's files describe it: a class and its settings.
struct Spec {
  /// `std::monostate` is Python's None.
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string>;

  /// Each throws if the setting is of another kind.
  double number(const std::string& key) const;
  bool flag(const std::string& key) const;
  const std::string& text(const std::string& key) const;
  std::optional<int64_t> seed() const;
  /// Whether the setting is there, and is neither None, false nor zero.
  bool is_on(const std::string& key) const;

  /// A copy in which the settings that `given` has too take its values.
  Spec overridden_by(const Spec& given) const;

  std::string class_name{};
  std::map<std::string, Value> config{};
};

namespace detail {

/// Whether two names differ only in case and underscores, as `GlorotUniform` and `glorot_uniform`.
bool is_same_name(std::string_view a, std::string_view b);

[[noreturn]] void fail_unknown(std::string_view kind, std::string_view name,
                               const std::vector<std::string_view>& known);

/// The row of `table` that has `name` among its `names`. Throws `UnimplementedError` if none has.
template <class Row>
const Row& look_up(const std::vector<Row>& table, std::string_view kind, std::string_view name) {
  std::vector<std::string_view> known;
  for (const Row& row : table) {
    for (const std::string_view spelling : row.names) {
      if (is_same_name(spelling, name)) return row;
    }
    known.push_back(row.names[0]);
  }
  fail_unknown(kind, name, known);
}

}  // namespace detail
}  // namespace sluice::keras
