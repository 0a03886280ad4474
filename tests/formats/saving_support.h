#pragma once

#include <string>
#include <vector>

#include "sluice/ops/basic.h"
#include "sluice/session/saving/saver.h"
#include "support/testing.h"

namespace sluice::testing {

inline std::string fixture(const std::string& name) { return SLUICE_FIXTURES "/" + name; }

/// A session in which the default graph's variables have their initial values.
struct InitializedSession : Session {
  explicit InitializedSession(const ConfigProto& config = {}) : Session(config) {
    run(global_variables_initializer());
  }
};

/// In order.
inline std::vector<std::string> files_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace sluice::testing
