#include "sluice/ops/random_stream.h"

#include <random>

namespace sluice {
namespace {

/// FNV-1a, because the standard library's hash may differ from one build to the next.
uint32_t stable_hash(std::string_view text) {
  uint32_t hash = 2166136261;
  for (const unsigned char letter : text) hash = (hash ^ letter) * 16777619;
  return hash;
}

}  // namespace

Tensor apply_random_op(const std::string& type, const std::vector<Input>& inputs, Attrs attrs,
                       std::optional<int64_t> op_seed, const std::string& name) {
  constexpr int64_t kDefaultGraphSeed = 87654321;
  const auto reduced = [](int64_t seed) { return (seed % INT32_MAX + INT32_MAX) % INT32_MAX; };
  const Graph graph = get_default_graph();
  int64_t seed = 0;
  int64_t seed2 = 0;
  if (op_seed || graph.seed()) {
    seed = reduced(graph.seed().value_or(kDefaultGraphSeed));
    // An op that is named after its scope is inside it, so its type tells it apart as well.
    const std::string stem = name.ends_with('/') ? type : name_or(name, type);
    seed2 = reduced(op_seed.value_or(stable_hash(graph.unique_name(stem, false))));
    // Two zeros would mean that there is no seed.
    if (seed == 0 && seed2 == 0) seed2 = INT32_MAX;
  }
  attrs.set({"seed", seed});
  attrs.set({"seed2", seed2});
  return apply_op(type, inputs, std::move(attrs), name);
}

RandomStream::RandomStream(const Binding& b)
    : seed_(b.attr<int64_t>("seed", 0)),
      seed2_(b.attr<int64_t>("seed2", 0)),
      position_(&b.counter()),
      drawn_seed_(seed_ == 0 && seed2_ == 0 ? &b.counter(":seed") : nullptr) {}

kernels::Philox RandomStream::take(uint64_t blocks) const {
  return {static_cast<uint64_t>(drawn_seed_ ? drawn_seed() : seed_), static_cast<uint64_t>(seed2_),
          static_cast<uint64_t>(position_->fetch_add(static_cast<int64_t>(blocks)))};
}

// An op without seeds draws one at its first run. It is kept as a counter, so that a checkpoint
// resumes this stream too.
int64_t RandomStream::drawn_seed() const {
  if (int64_t none = 0; *drawn_seed_ == none) {
    std::random_device entropy;
    drawn_seed_->compare_exchange_strong(none, std::uniform_int_distribution<int64_t>(1)(entropy));
  }
  return *drawn_seed_;
}

}  // namespace sluice
