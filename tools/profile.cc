#include "profile.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

namespace sluice::tools {
namespace {

struct Row {
  const KernelTime* first = nullptr;
  // In each run, the time of all its calls over the number of threads that shared them.
  std::vector<double> times;
  size_t calls = 0;
  size_t threads = 0;
};

// A step that runs a plan of its own comes just before that plan's steps, whichever thread they
// were on: threads that share a step all start on its first kernel.
std::vector<const KernelTime*> in_starting_order(const std::vector<KernelTime>& run) {
  std::vector<const KernelTime*> kernels;
  kernels.reserve(run.size());
  for (const KernelTime& kernel : run) kernels.push_back(&kernel);
  std::ranges::stable_sort(kernels, [](const KernelTime* a, const KernelTime* b) {
    return std::tie(a->start_us, a->depth) < std::tie(b->start_us, b->depth);
  });
  return kernels;
}

std::vector<Row> summarize(const Profile& profile) {
  using Key = std::tuple<int, std::string_view, std::string_view, std::string_view>;
  struct Tally {
    double time = 0;
    size_t calls = 0;
    std::set<int> threads;
  };
  std::vector<Row> rows;
  std::map<Key, size_t> row_of;
  for (const std::vector<KernelTime>& run : profile) {
    std::map<size_t, Tally> tallies;
    for (const KernelTime* kernel : in_starting_order(run)) {
      const Key key{kernel->depth, kernel->op, kernel->name, kernel->signature};
      const auto [place, is_new] = row_of.emplace(key, rows.size());
      if (is_new) rows.emplace_back().first = kernel;
      Tally& tally = tallies[place->second];
      tally.time += kernel->duration_us;
      ++tally.calls;
      tally.threads.insert(kernel->thread);
    }
    for (const auto& [place, tally] : tallies) {
      Row& row = rows[place];
      row.times.push_back(tally.time / static_cast<double>(tally.threads.size()));
      row.calls = tally.calls;
      row.threads = std::max(row.threads, tally.threads.size());
    }
  }
  return rows;
}

double length_of(const std::vector<KernelTime>& run) {
  double total = 0;
  for (const KernelTime& kernel : run) total += kernel.depth == 0 ? kernel.duration_us : 0;
  return total;
}

}  // namespace

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

std::string profile_table(const Profile& profile) {
  const std::vector<Row> rows = summarize(profile);
  double total = 0;
  for (const Row& row : rows) total += row.first->depth == 0 ? median(row.times) : 0;
  std::string table =
      absl::StrFormat("%10s %6s %6s %7s  %s\n", "us", "share", "calls", "threads", "kernel");
  for (const Row& row : rows) {
    const KernelTime& kernel = *row.first;
    const double time = median(row.times);
    absl::StrAppendFormat(&table, "%10.2f %5.1f%% %6d %7d  %*s%s '%s'  %s\n", time,
                          total > 0 ? 100 * time / total : 0, row.calls, row.threads,
                          2 * kernel.depth, "", kernel.op, kernel.name, kernel.signature);
  }
  absl::StrAppendFormat(&table, "%10.2f in %d kernels; medians of %d profiled runs\n", total,
                        rows.size(), profile.size());
  return table;
}

std::string chrome_trace(const Profile& profile) {
  std::vector<double> lengths;
  for (const std::vector<KernelTime>& run : profile) lengths.push_back(length_of(run));
  const auto typical = std::ranges::find(lengths, median(lengths)) - lengths.begin();

  nlohmann::json events = nlohmann::json::array();
  for (const KernelTime* kernel : in_starting_order(profile[typical])) {
    events.push_back({{"name", kernel->op},
                      {"ph", "X"},
                      {"pid", 0},
                      {"tid", kernel->thread},
                      {"ts", kernel->start_us},
                      {"dur", kernel->duration_us},
                      {"args", {{"node", kernel->name}, {"signature", kernel->signature}}}});
  }
  const nlohmann::json trace = {{"traceEvents", events}};
  return trace.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace sluice::tools
