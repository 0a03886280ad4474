#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/keras/spec.h"
#include "sluice/ops/layers/initializers.h"

namespace sluice::keras {

/// A name such as "glorot_uniform" or "normal", or one of the objects in `initializers`.
class Initializer {
 public:
  Initializer(const char* name) : Initializer(Spec{name}) {}
  Initializer(const std::string& name) : Initializer(Spec{name}) {}
  explicit Initializer(const Spec& spec);

  const Spec& spec() const { return spec_; }
  const sluice::Initializer& function() const { return function_; }

 private:
  Spec spec_;
  sluice::Initializer function_;
};

namespace initializers {

Initializer Zeros();
Initializer Ones();
Initializer Constant(double value);

struct NormalOptions {
  double mean = 0;
  double stddev = 0.05;
  std::optional<int64_t> seed{};
};
Initializer RandomNormal(const NormalOptions& options = {});
Initializer TruncatedNormal(const NormalOptions& options = {});

struct UniformOptions {
  double minval = -0.05;
  double maxval = 0.05;
  std::optional<int64_t> seed{};
};
Initializer RandomUniform(const UniformOptions& options = {});

Initializer VarianceScaling(const VarianceScalingOptions& options = {});
Initializer GlorotUniform(std::optional<int64_t> seed = {});
Initializer GlorotNormal(std::optional<int64_t> seed = {});
Initializer HeUniform(std::optional<int64_t> seed = {});
Initializer HeNormal(std::optional<int64_t> seed = {});
Initializer LecunUniform(std::optional<int64_t> seed = {});
Initializer LecunNormal(std::optional<int64_t> seed = {});
Initializer Orthogonal(const OrthogonalOptions& options = {});

}  // namespace initializers

/// Adds `l1 * sum(|w|) + l2 * sum(w^2)` to the loss.
struct Regularizer {
  double l1 = 0;
  double l2 = 0;
};

namespace regularizers {

inline Regularizer l1(double factor = 0.01) { return {.l1 = factor}; }
inline Regularizer l2(double factor = 0.01) { return {.l2 = factor}; }
inline Regularizer l1_l2(double l1 = 0.01, double l2 = 0.01) { return {l1, l2}; }

}  // namespace regularizers
}  // namespace sluice::keras
