#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sluice/session/planner/program.h"
#include "sluice/session/planner/trace.h"
#include "sluice/session/runtime/arena_pool.h"
#include "sluice/session/runtime/bounded_cache.h"
#include "sluice/session/runtime/plan.h"
#include "sluice/session/runtime/variable_store.h"

namespace sluice {

/// What a session's functions share.
struct Runtime {
  explicit Runtime(const PlanOptions& wanted) : options(wanted), workers(wanted.device.threads) {
    options.runtime = this;
  }

  PlanOptions options;
  Workers workers;
  ArenaPool arenas;
  VariableStore variables;
};

/// A program and its plans: one for each set of argument shapes, made when it is first needed.
class Function {
 public:
  Function(Program program, Runtime& runtime);
  ~Function();

  const Program& program() const { return program_; }

  /// Takes an argument for each of the program's parameters, and leaves its updates in them.
  /// If `plans_used` is given, the plans are added to it, and the last one is not run.
  void run(std::span<Array* const> arguments, std::span<Array> results, RunState& state,
           std::vector<std::shared_ptr<const Plan>>* plans_used = nullptr) const;

 private:
  struct Specialization;

  std::shared_ptr<const Specialization> find(std::span<Array* const> arguments) const;
  std::shared_ptr<const Specialization> specialize(std::span<Array* const> arguments) const;
  void make_plans(Traced& traced, Specialization& made) const;
  std::vector<Array>& prepared_weights(const Specialization& specialization,
                                       std::span<Array* const> arguments, RunState& state) const;
  void run_plan(const Plan& plan, std::span<Array* const> arguments, std::span<Array> results,
                RunState& state) const;

  Program program_;
  Runtime& runtime_;
  mutable BoundedCache<Specialization> specializations_;
};

}  // namespace sluice
