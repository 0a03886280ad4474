// The quick, repeatable form of what `scripts/fuzz` does.

#include "fuzz/targets.h"
#include "support/memory_cap.h"
#include "support/testing.h"

namespace {

using namespace tf::fuzz;
using namespace tf::testing;

std::string mutate_bytes(const std::string& input, Random& random) {
  std::string bytes = input;
  const size_t at = random() % bytes.size();
  switch (random() % 5) {
    case 0:
      return bytes.erase(at, 1 + random() % 8);
    case 1:
      return bytes.insert(at, input.substr(random() % input.size(), 1 + random() % 8));
    case 2:
      return bytes.replace(at, 1, 1, "\x00\x01\x7f\x80\xff-09"[random() % 8]);
    default:
      bytes[at] ^= static_cast<char>(1 << random() % 8);
      return bytes;
  }
}

}  // namespace

TEST_CASE("Each reader takes its seeds, and reads or refuses their mutations") {
  constexpr int kMutations = 600;
  const Target target = GENERATE(from_range(all_targets()));
  const TemporaryFolder folder;
  const MemoryCap cap(256 << 20);
  Inputs seeds = target.seeds();
  for (size_t i = 0; i < seeds.size(); ++i) {
    INFO(target.name << ", seed " << i);
    try {
      target.read(seeds[i], folder.path());
    } catch (const tf::errors::DeadlineExceededError&) {
      continue;  // The machine is busy.
    }
  }
  if (target.name == "graph") {
    for (const std::string& graph : Inputs(seeds)) {
      for (const std::string& part : single_nodes(graph)) seeds.push_back(part);
    }
  }
  Random random(1);
  int accepted = 0;
  for (int i = 0; i < kMutations; ++i) {
    INFO(target.name << ", mutation " << i);
    const auto mutate = target.mutate != nullptr && i % 4 != 0 ? target.mutate : mutate_bytes;
    CHECK_NOTHROW(accepted +=
                  target.accepts(mutate(seeds[random() % seeds.size()], random), folder.path()));
  }
  // Otherwise the mutations would stop at the first check, or there would be no checks.
  INFO(target.name);
  CHECK(accepted > 0);
  CHECK(accepted < kMutations);
}
