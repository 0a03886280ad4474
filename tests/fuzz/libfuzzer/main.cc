// Usage: fuzzer TARGET FOLDER [GRAPH_FILE...] [-LIBFUZZER_FLAG...]
//        fuzzer TARGET INPUT_FILE
// Adds the target's seeds and the given graphs to the corpus in FOLDER, and fuzzes from there.
// The second form tries one input, such as one that crashed.

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <new>
#include <span>

#include "fuzz/targets.h"
#include "sluice/core/files.h"

extern "C" {
int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*test)(const uint8_t*, size_t));
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// A model may ask for any amount of memory. Refusing much of it early keeps each input quick.
// The cap is above the 50 MB that protobuf may reserve for a string before it finds the end
// missing.
const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=64:malloc_context_size=0";
}
}

// AddressSanitizer's own `new` aborts where a real one throws.
void* operator new(size_t bytes) {
  void* memory = std::malloc(bytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace {

namespace fs = std::filesystem;
using namespace sluice::fuzz;

constexpr size_t kLargestSeed = 16 << 10;

Target target;
fs::path scratch_folder;

int test_one(const uint8_t* data, size_t size) {
  target.accepts(std::string(data, data + size), scratch_folder);
  return 0;
}

void add_seeds(const fs::path& corpus, const Inputs& graph_files) {
  Inputs seeds = target.seeds();
  for (const std::string& path : graph_files) seeds.push_back(sluice::read_file(path));
  if (target.name == "graph") {
    for (const std::string& graph : Inputs(seeds)) {
      for (const std::string& part : single_nodes(graph)) seeds.push_back(part);
    }
  }
  fs::create_directories(corpus);
  for (const std::string& seed : seeds) {
    if (seed.size() > kLargestSeed) continue;
    std::ofstream(corpus / sluice::cat("seed-", std::hash<std::string>()(seed))) << seed;
  }
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (target.mutate == nullptr || seed % 10 == 0) return LLVMFuzzerMutate(data, size, max_size);
  Random random(seed);
  const std::string changed = target.mutate(std::string(data, data + size), random);
  return changed.copy(reinterpret_cast<char*>(data), max_size);
}

int main(int argc, char** argv) {
  for (const Target& each : all_targets()) {
    if (argc > 2 && each.name == argv[1]) target = each;
  }
  if (target.name.empty()) {
    for (const Target& each : all_targets()) std::cout << each.name << '\n';
    return argc > 1 ? EXIT_FAILURE : EXIT_SUCCESS;
  }
  const fs::path corpus = argv[2];
  std::vector<char*> flags = {argv[0], argv[2]};
  Inputs graph_files;
  for (char* argument : std::span(argv + 3, argv + argc)) {
    if (argument[0] == '-') {
      flags.push_back(argument);
    } else {
      graph_files.emplace_back(argument);
    }
  }
  if (!fs::exists(corpus) || !graph_files.empty()) add_seeds(corpus, graph_files);
  scratch_folder = fs::temp_directory_path() / sluice::cat("sluice-fuzz-", getpid());
  fs::create_directory(scratch_folder);
  std::atexit([] { fs::remove_all(scratch_folder); });
  argc = static_cast<int>(flags.size());
  argv = flags.data();
  return LLVMFuzzerRunDriver(&argc, &argv, test_one);
}
