#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sluice/ops/train/optimizer.h"
#include "sluice/session/replicated.h"
#include "sluice/session/session.h"

/// Data-parallel training. `mpirun` starts one program several times; each copy, a rank, trains the
/// same model on its own share of the data, and the ranks average their gradients at every step.
///
/// Every rank must make the same exchanges in the same order, from one thread at a time. If they
/// differ, each throws `FailedPreconditionError` saying how, and the job ends with the program.
namespace sluice::mpi {

struct InitOptions {
  /// A rank that has waited this long for the others throws `DeadlineExceededError`.
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
};

/// Joins the job, or makes a job of one rank if `mpirun` didn't start the program. Call it before
/// making a session, so that ranks on one host share its cores. A second call does nothing.
void init(const InitOptions& options = {});
/// Waits for the other ranks to end too, and leaves the job. This happens by itself at exit; only a
/// program that calls `MPI_Init` and `MPI_Finalize` on its own needs to call it, between the two.
void shutdown();

/// This process's number, from 0, and the number of ranks.
int rank();
int size();
/// The same among the ranks on this host.
int local_rank();
int local_size();

/// This rank's rows: every `size()`th, from `rank()` on. The last few are left out if that is what
/// gives all ranks as many rows, and so as many steps.
Array shard(const Array& rows);

/// The array that `root_rank` passes. What the others pass is ignored.
Array broadcast(const Array& value, int root_rank = 0);
/// Gives all ranks `root_rank`'s global variables and its positions in random streams. The others
/// need not have initialised or restored theirs.
void broadcast_global_variables(Session& session, int root_rank = 0);

/// The mean over the ranks of floats of one shape. All ranks get the same bits.
Array allreduce(const Array& value);
/// The same as an op, without a gradient. A sparse gradient stays sparse.
Tensor allreduce(const Tensor& tensor, const std::string& name = {}, CallSite = {});
/// All ranks' tensors, joined in the order of the ranks along the first axis, in which they may
/// differ. It has no gradient.
Tensor allgather(const Tensor& tensor, const std::string& name = {}, CallSite = {});

struct DistributedOptions {
  /// Gradients travel together until they have this many bytes, and a larger one travels alone.
  int64_t fusion_bytes = 4 << 20;
};

/// Makes another optimizer follow the mean of all ranks' gradients. In a job of one rank it adds
/// nothing to the graph.
class DistributedOptimizer : public train::Optimizer, public Replicated {
 public:
  explicit DistributedOptimizer(std::shared_ptr<train::Optimizer> optimizer,
                                const DistributedOptions& options = {});
  template <std::derived_from<train::Optimizer> Other>
  explicit DistributedOptimizer(Other optimizer, const DistributedOptions& options = {})
      : DistributedOptimizer(std::make_shared<Other>(std::move(optimizer)), options) {}

  /// Gives the averaged gradients, so that clipping them does what it does in one process.
  train::GradsAndVars compute_gradients(const Tensor& loss,
                                        const train::ComputeGradientsOptions& options = {},
                                        CallSite = {}) override;
  /// First averages any gradient that doesn't come from averaged ones.
  Operation apply_gradients(const train::GradsAndVars& grads_and_vars,
                            const train::ApplyGradientsOptions& options = {},
                            CallSite = {}) override;

  std::string get_name() const override { return "Distributed" + optimizer_->get_name(); }
  Variable get_slot(const Variable& variable, const std::string& name) const override {
    return optimizer_->get_slot(variable, name);
  }
  std::vector<std::string> get_slot_names() const override { return optimizer_->get_slot_names(); }
  std::vector<Variable> variables() const override { return optimizer_->variables(); }

  bool is_chief() const override { return rank() == 0; }
  void synchronize(Session& session) const override { broadcast_global_variables(session); }
  std::vector<double> average(const std::vector<double>& values) const override {
    return allreduce(Array(values)).to_vector<double>();
  }

 private:
  /// Replaces the gradients that `is_local` marks with their means.
  train::GradsAndVars averaged(train::GradsAndVars grads_and_vars,
                               const std::vector<bool>& is_local) const;

  std::shared_ptr<train::Optimizer> optimizer_;
  DistributedOptions options_;
};

}  // namespace sluice::mpi
