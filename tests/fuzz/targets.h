#pragma once

#include <filesystem>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/core/errors.h"

// The readers that are fuzzed, by libFuzzer (`scripts/fuzz`) and briefly in the tests.
namespace sluice::fuzz {

using Random = std::mt19937_64;
using Inputs = std::vector<std::string>;

struct Target {
  /// Whether `input` was read. Any answer but that or a plain refusal is a fault, and throws.
  bool accepts(const std::string& input, const std::filesystem::path& scratch_folder) const {
    try {
      read(input, scratch_folder);
      return true;
    } catch (const errors::InternalError&) {
      throw;
    } catch (const errors::OpError&) {
      return false;
    }
  }

  std::string name;
  void (*read)(const std::string& input, const std::filesystem::path& scratch_folder);
  /// Sound inputs to start from.
  Inputs (*seeds)();
  /// Changes an input in a way that keeps its structure, if changing bytes seldom would.
  std::string (*mutate)(const std::string& input, Random& random) = nullptr;
};

std::vector<Target> all_targets();

// A serialised GraphDef, which is imported and run.
void import_and_run(const std::string& input, const std::filesystem::path& scratch_folder);
Inputs graph_seeds();
/// A graph for each node of the graph in `bytes`, with placeholders and constants for its inputs.
Inputs single_nodes(const std::string& bytes);
std::string mutate_graph(const std::string& graph, Random& random);

/// How `import_and_run` runs a graph. The bits are kept in `versions.min_consumer`.
enum RunFlag { kFeedConstants = 1, kNoRewrites = 2, kTwoThreads = 4, kDifferentiate = 8 };

}  // namespace sluice::fuzz
