#include "sluice/graph/op_def.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "sluice/core/cpu.h"
#include "sluice/core/errors.h"

namespace sluice {
namespace {

class Registry final : public OpTable {
 public:
  Registry() {
    instruction_set();  // Settles which kernels run, before any is looked up.
    add_builtin_ops(*this);
  }

  void add(OpDef def) override {
    const std::string name = def.name;
    require(def.infer != nullptr, "op ", name, " needs an inference function");
    const std::unique_lock lock(mutex_);
    require<errors::AlreadyExistsError>(ops_.try_emplace(name, std::move(def)).second,
                                        "there already is an op named ", name);
  }

  const OpDef* find(std::string_view name) const {
    const std::shared_lock lock(mutex_);
    const auto found = ops_.find(name);
    return found == ops_.end() ? nullptr : &found->second;
  }

  std::vector<const OpDef*> all() const {
    const std::shared_lock lock(mutex_);
    std::vector<const OpDef*> defs;
    defs.reserve(ops_.size());
    for (const auto& [name, def] : ops_) defs.push_back(&def);
    return defs;
  }

 private:
  mutable std::shared_mutex mutex_;
  std::map<std::string, OpDef, std::less<>> ops_;
};

Registry& registry() {
  // Never destroyed, since a graph in a static variable may outlive it.
  static Registry& the_registry = *new Registry;
  return the_registry;
}

}  // namespace

void no_gradient(Backward& /*backward*/) {}

void register_op(OpDef def) { registry().add(std::move(def)); }

const OpDef* find_op(std::string_view name) { return registry().find(name); }

const OpDef& get_op(std::string_view name) {
  const OpDef* def = find_op(name);
  require<errors::NotFoundError>(def != nullptr, "Sluice has no op ", name);
  return *def;
}

std::vector<const OpDef*> all_ops() { return registry().all(); }

std::vector<const Arg*> args_of(const OpDef& def, size_t count) {
  const auto is_list = [](const Arg& arg) { return !arg.count_attr.empty(); };
  const size_t lists = std::ranges::count_if(def.inputs, is_list);
  const size_t singles = def.inputs.size() - lists;
  const bool fits =
      lists == 0 ? count == singles : count >= singles && (count - singles) % lists == 0;
  require(fits, "it takes ", lists == 0 ? "" : "lists and ", singles, " inputs, not ", count);
  std::vector<const Arg*> args;
  args.reserve(count);
  for (const Arg& arg : def.inputs) {
    args.insert(args.end(), is_list(arg) ? (count - singles) / lists : 1, &arg);
  }
  return args;
}

}  // namespace sluice
