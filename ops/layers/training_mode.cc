#include "sluice/ops/layers/training_mode.h"

#include "sluice/ops/control_flow.h"

namespace sluice::layers {

std::optional<bool> known_mode(const Input& training) {
  if (!training.is_given()) return false;
  if (training.is_host()) return training.to_array().item<bool>();
  return std::nullopt;
}

std::vector<Tensor> by_mode(const Input& training, const Branch& in_training,
                            const Branch& otherwise) {
  if (const std::optional<bool> mode = known_mode(training)) {
    return *mode ? in_training() : otherwise();
  }
  return cond_list(training, in_training, otherwise);
}

}  // namespace sluice::layers
