#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace sluice::keras::detail {

/// Reports one epoch on standard output, as Keras does.
class EpochReport {
 public:
  /// `names` are those of the results. Validation's come last, and only `finish` is given them.
  EpochReport(int verbose, int epoch, int epochs, int64_t steps,
              const std::vector<std::string>& names);

  /// Whether the bar is due to be drawn again.
  bool wants_update() const { return has_bar_ && Clock::now() >= next_update_; }
  void update(int64_t step, const std::vector<double>& results);
  void finish(const std::vector<double>& results) const;

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  double seconds() const;
  std::string line(int64_t step, const std::string& time, const std::vector<double>& results) const;

  int verbose_;
  bool has_bar_;
  int64_t steps_;
  const std::vector<std::string>& names_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_update_ = start_ + kInterval;
};

}  // namespace sluice::keras::detail
