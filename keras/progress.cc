#include "sluice/keras/progress.h"

#include <absl/strings/str_format.h>
#include <unistd.h>

#include <cmath>
#include <iostream>

namespace sluice::keras::detail {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

std::string duration(double seconds) {
  if (seconds >= 120) return absl::StrFormat("%.0fmin", seconds / 60);
  if (seconds >= 1) return absl::StrFormat("%.0fs", seconds);
  return seconds >= 1e-3 ? absl::StrFormat("%.0fms", seconds * 1e3)
                         : absl::StrFormat("%.0fus", seconds * 1e6);
}

}  // namespace

EpochReport::EpochReport(int verbose, int epoch, int epochs, int64_t steps,
                         const std::vector<std::string>& names)
    : verbose_(verbose),
      has_bar_(verbose == 1 && isatty(STDOUT_FILENO) != 0),
      steps_(steps),
      names_(names) {
  if (verbose_ != 0) std::cout << absl::StrFormat("Epoch %d/%d\n", epoch + 1, epochs) << std::flush;
}

void EpochReport::update(int64_t step, const std::vector<double>& results) {
  next_update_ = Clock::now() + kInterval;
  const double left = seconds() / static_cast<double>(step) * static_cast<double>(steps_ - step);
  std::cout << kClearLine << line(step, "ETA: " + duration(left), results) << std::flush;
}

void EpochReport::finish(const std::vector<double>& results) const {
  if (verbose_ == 0) return;
  const std::string time =
      duration(seconds()) + " - " + duration(seconds() / static_cast<double>(steps_)) + "/step";
  std::cout << (has_bar_ ? kClearLine : "") << line(steps_, time, results) << '\n' << std::flush;
}

double EpochReport::seconds() const {
  return std::chrono::duration<double>(Clock::now() - start_).count();
}

std::string EpochReport::line(int64_t step, const std::string& time,
                              const std::vector<double>& results) const {
  std::string text = absl::StrFormat("%d/%d", step, steps_);
  if (has_bar_) {
    constexpr int64_t kWidth = 16;
    const int64_t done = kWidth * step / steps_;
    text += " [" + std::string(done, '=') + std::string(kWidth - done, '.') + "]";
  }
  text += " - " + time;
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_tiny = results[i] != 0 && std::abs(results[i]) < 1e-3;
    text += is_tiny ? absl::StrFormat(" - %s: %.4e", names_[i], results[i])
                    : absl::StrFormat(" - %s: %.4f", names_[i], results[i]);
  }
  return text;
}

}  // namespace sluice::keras::detail
