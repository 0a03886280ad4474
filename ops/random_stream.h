#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "sluice/core/kernels/philox.h"
#include "sluice/ops/op_support.h"

// What every random op needs: seeds while it is built, and a stream while it runs.
namespace sluice {

/// Adds a random op to the default graph, with its `seed` and `seed2`. Where the op has a seed of
/// its own they are the same as TensorFlow's.
Tensor apply_random_op(const std::string& type, const std::vector<Input>& inputs, Attrs attrs,
                       std::optional<int64_t> op_seed, const std::string& name = {});

/// One op's stream in one session.
class RandomStream {
 public:
  explicit RandomStream(const Binding& b);

  /// Takes the next `blocks` for one run.
  kernels::Philox take(uint64_t blocks) const;

 private:
  int64_t drawn_seed() const;

  int64_t seed_;
  int64_t seed2_;
  std::atomic<int64_t>* position_;
  std::atomic<int64_t>* drawn_seed_;
};

}  // namespace sluice
