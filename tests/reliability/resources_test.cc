// What a session takes of memory and of the processor, as docs/reliability.md promises it.

#include <sched.h>

#include <cmath>
#include <fstream>
#include <thread>

#include "sluice/core/cpu_quota.h"
#include "sluice/core/workers.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/session/session.h"
#include "support/memory_cap.h"
#include "support/testing.h"

using namespace tf::testing;
namespace fs = std::filesystem;

namespace {

// The letter that says what each other thread of this process is doing: R runs and S sleeps.
std::string states_of_other_threads() {
  std::string states;
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    if (task.path().filename() == std::to_string(gettid())) continue;
    std::string line;
    std::getline(std::ifstream(task.path() / "stat"), line);
    states += line.at(line.rfind(')') + 2);
  }
  return states;
}

}  // namespace

TEST_CASE("Memory stays flat over steps, and over batch sizes") {
  const auto x = tf::placeholder(tf::float32, {tf::None});
  const tf::Variable total(0.0);
  const auto step = total.assign_add(tf::reduce_sum(x));
  tf::Session sess({.intra_op_parallelism_threads = 1});
  sess.run(total.initializer());
  const tf::Array zeros = tf::Array::zeros(tf::float32, {1000});
  const bool size_changes = GENERATE(false, true);
  const auto memory_after = [&](int first, int last) {
    for (int i = first; i < last; ++i) sess.run(step, {{x, zeros.slice(size_changes ? i : 0)}});
    return allocated_bytes();
  };
  const int64_t settled = memory_after(0, 300);
  CHECK(memory_after(300, 900) - settled < (size_changes ? 64'000 : 2'000));
}

TEST_CASE("A huge array's memory is kept only if its size recurs, and makes way for others") {
  constexpr int64_t kHuge = 70 << 20;
  const auto kept_after = [](int64_t bytes) {
    tf::Array::empty(tf::uint8, {bytes});
    return allocated_bytes();
  };
  const int64_t at_first = kept_after(kHuge);
  CHECK(kept_after(kHuge) - at_first >= kHuge);
  CHECK(kept_after(kHuge) - at_first < 2 * kHuge);
  CHECK(kept_after(2 * kHuge) - at_first < kHuge / 2);
}

TEST_CASE("A long chain of writes is planned without a table for each") {
  constexpr int kVariables = 3000;
  const MemoryCap cap(128 << 20);
  std::vector<tf::Tensor> written;
  tf::SessionState start;
  tf::Tensor last = tf::constant(1);
  for (int i = 0; i < kVariables; ++i) {
    const tf::Variable variable(1);
    start.variables[variable.op().name()] = 1;
    last = written.emplace_back(variable.assign_add(last));
  }
  tf::Session sess({.intra_op_parallelism_threads = 1});
  sess.write_state(start);
  const std::vector<tf::Array> values = sess.run(written);
  check_close(values.front(), 2);
  check_close(values.back(), kVariables + 1);
}

TEST_CASE("An idle session's threads go to sleep") {
  const auto x = tf::placeholder(tf::float32, {1 << 20});
  tf::Session sess({.intra_op_parallelism_threads = 3});
  sess.run(tf::exp(x), {{x, tf::Array::zeros(tf::float32, {1 << 20})}});
  const auto are_asleep = [] {
    const std::string states = states_of_other_threads();
    return states.size() >= 2 && states.find_first_not_of('S') == std::string::npos;
  };
  for (int wait = 0; wait < 2000 && !are_asleep(); ++wait) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  CHECK(are_asleep());
}

TEST_CASE("The default number of threads respects affinity") {
  int cores = 0;
  std::jthread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    cores = tf::available_cores();
  }).join();
  CHECK(cores == 1);
}

TEST_CASE("The CPU quota is the tightest of the nested control groups") {
  const auto quota = [](const std::string& groups,
                        const std::map<std::string, std::string>& files) {
    const TemporaryFolder root;
    const auto write = [](const fs::path& path, const std::string& text) {
      fs::create_directories(path.parent_path());
      std::ofstream(path) << text << '\n';
    };
    write(root / "proc/self/cgroup", groups);
    for (const auto& [name, text] : files) write(root / ("sys/fs/cgroup/" + name), text);
    return tf::cpu_quota(root.path());
  };
  CHECK(std::isinf(quota("0::/", {{"cpu.max", "max 100000"}})));
  CHECK(quota("0::/", {{"cpu.max", "150000 100000"}}) == 1.5);
  CHECK(quota("0::/a/b/c", {{"a/cpu.max", "400 100"},
                            {"a/b/cpu.max", "200 100"},
                            {"a/b/c/cpu.max", "max 100"},
                            {"other/cpu.max", "100 100"}}) == 2);
  CHECK(quota("5:cpuset:/other\n4:cpu,cpuacct:/job", {{"cpu/cpu.cfs_quota_us", "-1"},
                                                      {"cpu/cpu.cfs_period_us", "100"},
                                                      {"cpu/job/cpu.cfs_quota_us", "300"},
                                                      {"cpu/job/cpu.cfs_period_us", "100"}}) == 3);
  CHECK(quota("4:cpu:/host/view",
              {{"cpu/cpu.cfs_quota_us", "50"}, {"cpu/cpu.cfs_period_us", "100"}}) == 0.5);
}
