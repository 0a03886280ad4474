#pragma once

#include <string>
#include <vector>

#include "sluice/session/session.h"

namespace sluice::tools {

/// The kernels of each of several runs of one step.
using Profile = std::vector<std::vector<KernelTime>>;

/// A row for each kernel, in the order in which they start, with its median time in a run.
std::string profile_table(const Profile& profile);

/// The run of median length, as JSON for chrome://tracing or Perfetto.
std::string chrome_trace(const Profile& profile);

double median(std::vector<double> values);

}  // namespace sluice::tools
