#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/graph/graph.h"
#include "sluice/graph/variable.h"
#include "sluice/ops/layers/initializers.h"

// Variables that are found by name, so that a model function can be called twice on one set.
namespace sluice {

/// Whether `get_variable` finds variables (`true`), makes them (`false`), or does whichever is
/// needed (`AUTO_REUSE`). Inside a scope that reuses, `false` changes nothing.
class Reuse {
 public:
  enum Mode { kNo, kYes, kAuto };

  constexpr Reuse(bool reuse = false) : mode_(reuse ? kYes : kNo) {}
  constexpr explicit Reuse(Mode mode) : mode_(mode) {}

  constexpr explicit operator bool() const { return mode_ != kNo; }
  constexpr bool operator==(const Reuse&) const = default;

 private:
  Mode mode_;
};

inline constexpr Reuse AUTO_REUSE(Reuse::kAuto);

/// Gives a variable's penalty, which joins `GraphKeys::REGULARIZATION_LOSSES` unless it is null.
using Regularizer = std::function<Tensor(const Tensor&)>;

/// A prefix for the names of variables, and defaults for `get_variable`. Copying it copies the
/// handle. It stays valid after its block has ended, and can be entered again.
class VariableScope {
 public:
  struct Settings;
  explicit VariableScope(std::shared_ptr<Settings> settings) : settings_(std::move(settings)) {}

  /// Such as `model/conv1`; empty at the top.
  const std::string& name() const;
  /// `name` under this scope.
  std::string full_name(const std::string& name) const;
  /// The name scope that it opened when it was first entered, with a final slash.
  const std::string& original_name_scope() const;
  Reuse reuse() const;
  /// From now on, `get_variable` finds variables in this scope and doesn't make them.
  void reuse_variables() const;

  /// The default graph's variables under this scope.
  std::vector<Variable> trainable_variables() const;
  std::vector<Variable> global_variables() const;

  const Settings& settings() const { return *settings_; }

 private:
  std::shared_ptr<Settings> settings_;
};

/// A `VariableScope` that is in force until this object dies.
class [[nodiscard]] EnteredVariableScope : public VariableScope {
 public:
  EnteredVariableScope(const VariableScope& scope, Scope names, Scope variables)
      : VariableScope(scope), names_(std::move(names)), variables_(std::move(variables)) {}

 private:
  Scope names_;
  Scope variables_;
};

/// What is left out is inherited from the enclosing scope.
struct VariableScopeOptions {
  /// Used if the name is empty, with a suffix such as `_1` that makes it new.
  std::string default_name{};
  Initializer initializer{};
  Regularizer regularizer{};
  Reuse reuse{};
  DType dtype{};
  /// Whether to open a name scope too.
  bool auxiliary_name_scope = true;
};

/// `auto scope = variable_scope("discriminator", {.reuse = true});`
EnteredVariableScope variable_scope(const std::string& name,
                                    const VariableScopeOptions& options = {});
/// Enters `scope` again, under its own full name and settings.
EnteredVariableScope variable_scope(const VariableScope& scope,
                                    const VariableScopeOptions& options = {});
/// The scope in force in the default graph.
VariableScope get_variable_scope();

struct GetVariableOptions {
  KeywordsOnly _{};
  /// May be left out if the variable is reused or its initializer is a value.
  Shape shape = Shape::unknown();
  /// By default the scope's, which is float32 at the top.
  DType dtype{};
  /// By default the scope's; failing that, Glorot's uniform one, or zeros for integers.
  Initializer initializer{};
  Regularizer regularizer{};
  bool trainable = true;
  std::vector<std::string> collections{};
  bool validate_shape = true;
};

/// Makes or finds the variable `name` of the scope in force, as the scope's `reuse` says.
Variable get_variable(const std::string& name, const Shape& shape = Shape::unknown(),
                      const GetVariableOptions& options = {}, CallSite = {});
template <class = void>
Variable get_variable(const std::string& name, const GetVariableOptions& options,
                      CallSite site = {}) {
  return get_variable(name, options.shape, options, site);
}

/// Makes a variable as `get_variable` would, but outside every scope and without sharing it.
/// A name that is taken gets a suffix.
Variable make_variable(const std::string& name, const GetVariableOptions& options);

}  // namespace sluice
