#pragma once

#include <filesystem>

namespace sluice {

/// The CPU time that this process may use, in cores: the tightest quota of its control group and of
/// those around it, or infinity. `root` is where `proc` and `sys` are found.
double cpu_quota(const std::filesystem::path& root = "/");

}  // namespace sluice
