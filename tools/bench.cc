#include <absl/strings/str_format.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "commands.h"
#include "model.h"
#include "profile.h"
#include "sluice/core/errors.h"
#include "sluice/core/files.h"

namespace sluice::tools {
namespace {

constexpr double kDefaultSeconds = 1.5;
constexpr double kLongestWarmUpUs = 0.2e6;
constexpr double kProfileUs = 0.5e6;
constexpr size_t kFewestSamples = 3;
// Reading the clock takes some tens of nanoseconds, so quick steps are timed in groups this long.
constexpr double kShortestSampleUs = 20;

class Stopwatch {
 public:
  double elapsed_us() const {
    return std::chrono::duration<double, std::micro>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

struct Timing {
  double median_us;
  size_t steps;
};

template <class Step>
Timing time_steps(const Step& step, double measure_us) {
  const double warm_up_us = std::min(kLongestWarmUpUs, measure_us / 2);
  step();  // Plans it.
  int64_t warm_up_steps = 0;
  for (const Stopwatch warm_up; warm_up.elapsed_us() < warm_up_us; ++warm_up_steps) step();
  const auto group =
      1 + static_cast<size_t>(kShortestSampleUs * static_cast<double>(warm_up_steps) / warm_up_us);

  std::vector<double> samples;
  for (const Stopwatch all; all.elapsed_us() < measure_us || samples.size() < kFewestSamples;) {
    const Stopwatch sample;
    for (size_t i = 0; i < group; ++i) step();
    samples.push_back(sample.elapsed_us() / static_cast<double>(group));
  }
  return {median(samples), samples.size() * group};
}

Profile profile_steps(Session& sess, const std::vector<Fetch>& fetches, const FeedDict& feeds) {
  constexpr size_t kMostRecords = 200'000;
  Profile profile;
  size_t records = 0;
  const Stopwatch all;
  while (profile.size() < kFewestSamples ||
         (all.elapsed_us() < kProfileUs && records < kMostRecords)) {
    records += 1 + profile.emplace_back(sess.profile(fetches, feeds)).size();
  }
  return profile;
}

void bench(const Arguments& arguments) {
  const int64_t steps_before = arguments.count("--steps", 0);
  const double measure_us = 1e6 * arguments.positive("--seconds", kDefaultSeconds);
  require<UsageError>(
      arguments.has("--target") || arguments.has("--fetch") || arguments.has("--gradient"),
      "nothing to time: give --target, --fetch or --gradient");
  Model model(arguments);
  const Request request(arguments);
  Session& sess = model.session();
  const std::vector<Fetch> fetches = request.everything();
  const FeedDict& feeds = request.feeds;

  for (int64_t step = 0; step < steps_before; ++step) sess.run(fetches, feeds);
  const Fetch& only = fetches.front();
  const Timing timing = fetches.size() == 1
                            ? time_steps([&] { sess.run(only, feeds); }, measure_us)
                            : time_steps([&] { sess.run(fetches, feeds); }, measure_us);

  if (arguments.has("--profile") || arguments.has("--trace")) {
    const Profile profile = profile_steps(sess, fetches, feeds);
    if (arguments.has("--profile")) std::cout << profile_table(profile);
    if (const auto path = arguments.text("--trace")) write_file(*path, chrome_trace(profile));
  }
  std::cout << absl::StrFormat("%.*f us per step (median of %d steps)\n",
                               timing.median_us < 10 ? 3 : 1, timing.median_us, timing.steps);
}

}  // namespace

Command bench_command() {
  return {"bench",
          {"MODEL"},
          cat("Time one run of a model's targets and fetches together\n", kModelHelp),
          request_flags({
              {"--steps", "N", "Run N steps before the warm-up"},
              {"--seconds", "S", "Measure for this long; by default 1.5"},
              {"--profile", "", "Also print the time of each kernel"},
              {"--trace", "FILE", "Write one step's kernels as a Chrome trace"},
          }),
          bench};
}

}  // namespace sluice::tools
