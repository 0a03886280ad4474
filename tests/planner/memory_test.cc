#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <random>

#include "planner/random_graph.h"
#include "sluice/core/memory.h"
#include "sluice/graph/graph.h"
#include "sluice/ops/basic.h"
#include "sluice/session/planner/arena_layout.h"
#include "sluice/session/session.h"
#include "support/testing.h"

namespace {

std::atomic<int64_t> allocations;

}  // namespace

// Every array's memory has a reference count, so these see those allocations too.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<size_t>(bytes, 1));
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace sluice::testing {
namespace {

TEST_CASE("Ranges that are live together never share memory") {
  std::mt19937 engine(GENERATE(range(0, 40)));
  std::vector<LiveRange> ranges(engine() % 120);
  for (LiveRange& each : ranges) {
    each.bytes = engine() % 4 == 0 ? engine() % 70 : engine() % 300'000;
    each.first = static_cast<int>(engine() % 40);
    each.last = each.first + static_cast<int>(engine() % 5 == 0 ? engine() % 40 : engine() % 3);
  }
  const ArenaLayout layout = lay_out_arena(ranges);
  REQUIRE(layout.offsets.size() == ranges.size());
  int misplaced = 0;
  int overlaps = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    const size_t end = layout.offsets[i] + ranges[i].bytes;
    misplaced += layout.offsets[i] % kAlignment != 0 || end > layout.bytes ? 1 : 0;
    for (size_t j = 0; j < i; ++j) {
      const bool in_time = ranges[i].first <= ranges[j].last && ranges[j].first <= ranges[i].last;
      const bool in_space = std::max(layout.offsets[i], layout.offsets[j]) <
                            std::min(end, layout.offsets[j] + ranges[j].bytes);
      overlaps += in_time && in_space ? 1 : 0;
    }
  }
  CHECK(misplaced == 0);
  CHECK(overlaps == 0);
}

TEST_CASE("A chain of steps takes turns in two buffers") {
  constexpr size_t kBytes = 1 << 16;
  std::vector<LiveRange> ranges(50);
  for (int step = 0; step < 50; ++step) ranges[step] = {kBytes, step, step + 1};
  CHECK(lay_out_arena(ranges).bytes < 3 * kBytes);
}

TEST_CASE("A steady-state step allocates only its results") {
  const int seed = GENERATE(range(0, 24));
  const RandomGraph graph = make_random_graph(seed);
  FeedDict feeds;
  for (const Tensor& input : graph.inputs) {
    feeds.push_back(
        {input, random_array(float32, Shape{graph.batch}.concatenate(input.shape().slice(1)))});
  }
  Session session({.intra_op_parallelism_threads = 1 + seed % 2});
  session.run(global_variables_initializer());
  std::vector<Array> results(graph.fetches.size());
  session.run_into(graph.fetches, feeds, results);

  const int64_t before = allocations;
  session.run_into(graph.fetches, feeds, results);
  const int64_t made = allocations - before;
  INFO("graph " << seed << ":\n" << graph.description);
  CHECK(made <= std::ranges::count_if(results, &Array::has_value));
}

}  // namespace
}  // namespace sluice::testing
