#include "sluice/core/cpu_quota.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>

namespace sluice {
namespace {

namespace fs = std::filesystem;

double quota_of(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {  // Or it says "max".
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

}  // namespace

double cpu_quota(const fs::path& root) {
  double tightest = INFINITY;
  // Each line is `id:controllers:path`. Version 2 of control groups lists no controllers.
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool has_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !has_cpu) continue;
    // A container may see its own group mounted at the top, where the rest of the path isn't.
    fs::path group = root / "sys/fs/cgroup" / (has_cpu ? "cpu" : "");
    tightest = std::min(tightest, quota_of(group));
    for (const fs::path& name : fs::path(path).relative_path()) {
      tightest = std::min(tightest, quota_of(group /= name));
    }
  }
  return tightest;
}

}  // namespace sluice
