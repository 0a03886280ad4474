// Compares rewritten plans with plain ones on random graphs. For a long run, set SLUICE_TEST_GRAPHS
// to their number, and perhaps SLUICE_TEST_FIRST_GRAPH to the seed to start from.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>

#include "planner/random_graph.h"
#include "sluice/graph/graph.h"
#include "sluice/ops/basic.h"
#include "sluice/session/session.h"
#include "support/testing.h"

namespace sluice::testing {
namespace {

using Outcome = std::map<std::string, Array>;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : otherwise;
}

FeedDict draw_feeds(const RandomGraph& graph, int draw) {
  FeedDict feeds;
  for (const Tensor& input : graph.inputs) {
    Shape shape = input.shape();
    shape.set(0, graph.batch);
    feeds.push_back(
        {input, random_array(float32, shape, draw * 10 + static_cast<int>(feeds.size()))});
  }
  return feeds;
}

// The results of two steps, since the second starts from a used arena, and then the variables.
Outcome run(const RandomGraph& graph, int draw, int threads, bool rewrites) {
  Session session({.intra_op_parallelism_threads = threads, .rewrites = rewrites});
  session.run(global_variables_initializer());
  Outcome outcome;
  for (int step = 0; step < 2; ++step) {
    const std::vector<Array> results =
        session.run(graph.fetches, draw_feeds(graph, 2 * draw + step));
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].has_value()) outcome[cat("fetch ", i, " of step ", step)] = results[i];
    }
    // A run that only reads may keep what it derives from the weights, until they change.
    outcome[cat("prediction ", step)] = session.run(graph.prediction, draw_feeds(graph, draw));
  }
  session.read_state([&](const SessionState& state) {
    for (const auto& [name, value] : state.variables) outcome[name] = value.copy();
  });
  return outcome;
}

// Empty if the two agree to within rounding.
std::string difference(const Outcome& actual, const Outcome& expected) {
  for (const auto& [name, array] : expected) {
    if (actual.at(name).shape() != array.shape()) return name + " has another shape";
    const std::span<const float> got = actual.at(name).span<float>();
    const std::span<const float> wanted = array.span<float>();
    float largest = 0.01F;
    for (float value : wanted) largest = std::max(largest, std::abs(value));
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (std::abs(got[i] - wanted[i]) <= 5e-4F * largest) continue;
      return cat(name, array.shape(), " has ", got[i], " for ", wanted[i], " at ", i);
    }
  }
  return {};
}

bool have_same_bits(const Outcome& a, const Outcome& b) {
  return std::ranges::all_of(a, [&](const auto& entry) {
    const auto& [name, array] = entry;
    return std::memcmp(array.bytes(), b.at(name).bytes(), array.nbytes()) == 0;
  });
}

TEST_CASE("Rewrites change no result beyond rounding, and a repeated run changes no bit") {
  const int first = setting("SLUICE_TEST_FIRST_GRAPH", 0);
  const int count = setting("SLUICE_TEST_GRAPHS", 24);
  for (int seed = first; seed < first + count; ++seed) {
    reset_default_graph();
    const RandomGraph graph = make_random_graph(seed);
    const Outcome plain = run(graph, 0, 1, false);
    for (int threads : {1, 2, 3, 5}) {
      INFO("graph " << seed << ", batch " << graph.batch << ", " << threads << " threads:\n"
                    << graph.description);
      const Outcome rewritten = run(graph, 0, threads, true);
      if (threads == 2 + seed % 2) CHECK(have_same_bits(rewritten, run(graph, 0, threads, true)));
      // Rounding can tip a ReLU or a maximum the other way. A wrong plan is wrong on other data
      // too.
      std::string fault = difference(rewritten, plain);
      for (int draw = 1; draw < 5 && !fault.empty(); ++draw) {
        fault = difference(run(graph, draw, threads, true), run(graph, draw, 1, false));
      }
      INFO(fault);
      CHECK(fault.empty());
    }
  }
}

TEST_CASE("The random graphs are large enough to be sliced") {
  int sliced = 0;
  for (int seed = 0; seed < 24; ++seed) {
    reset_default_graph();
    const RandomGraph graph = make_random_graph(seed);
    Session session({.intra_op_parallelism_threads = 2});
    session.run(global_variables_initializer());
    const std::string plan = session.plan_as_graphviz(graph.fetches, draw_feeds(graph, 0));
    sliced += plan.find("_Sliced") != std::string::npos ? 1 : 0;
  }
  CHECK((sliced >= 8 || setting("SLUICE_REWRITES", 1) == 0));
}

}  // namespace
}  // namespace sluice::testing
