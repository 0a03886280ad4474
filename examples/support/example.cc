#include "support/example.h"

#include <absl/flags/parse.h>
#include <absl/flags/usage.h>
#include <absl/flags/usage_config.h>

#include <cmath>
#include <cstdio>
#include <exception>
#include <vector>

namespace example {
namespace {

std::string duration(double seconds) {
  const long whole = std::lround(seconds);
  const std::string minutes = whole >= 60 ? std::to_string(whole / 60) + " min " : "";
  return minutes + std::to_string(whole % 60) + " s";
}

}  // namespace

int main(int argc, char** argv, const std::string& about, void (*body)()) {
  absl::SetProgramUsageMessage(about);
  absl::FlagsUsageConfig help;
  help.normalize_filename = [](auto path) { return std::string(path.substr(path.rfind('/') + 1)); };
  absl::SetFlagsUsageConfig(help);
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  if (words.size() > 1) {
    std::fprintf(stderr, "error: unexpected argument '%s'; --help lists the flags\n", words[1]);
    return 1;
  }

  // Progress should show as it happens, even through a pipe.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

void Progress::report(int steps_done, const std::string& measure, double value) const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  std::string times = duration(elapsed.count());
  if (steps_done > 0 && steps_done < steps_) {
    times += ", " + duration(elapsed.count() / steps_done * (steps_ - steps_done)) + " left";
  }
  std::printf("step %d/%d, %s: %s %.4f\n", steps_done, steps_, times.c_str(), measure.c_str(),
              value);
}

}  // namespace example
