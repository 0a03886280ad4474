#include "sluice/ops/layers/training_mode.h"

#include "sluice/core/errors.h"
#include "sluice/ops/math.h"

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
  std::vector<Tensor> results = in_training();
  const std::vector<Tensor> others = otherwise();
  for (size_t i = 0; i < results.size(); ++i) results[i] = where(training, results[i], others[i]);
  return results;
}

}  // namespace sluice::layers
