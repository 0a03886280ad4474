#pragma once

#include <cstdint>
#include <vector>

#include "sluice/core/kernels/reduce.h"
#include "sluice/core/workers.h"

namespace sluice::kernels {

struct Tap {
  int64_t source;
  float weight;
};

/// A linear map along one axis: for each place in the result, the places that it is a blend of.
using Resampling = std::vector<std::vector<Tap>>;

/// Maps `in`, of shape [outer, length, inner], to `out`, of shape [outer, taps.size(), inner].
void resample(const Resampling& taps, const AlongAxis& sizes, const float* in, float* out,
              Workers& workers);
void resample(const Resampling& taps, const AlongAxis& sizes, const double* in, double* out,
              Workers& workers);

}  // namespace sluice::kernels
