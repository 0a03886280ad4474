#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

/// The instruction sets that this machine has kernels for, best first, such as "avx512", "avx2".
std::vector<std::string> instruction_sets();

/// The instruction set in use: the best one, unless `SLUICE_ISA` or the function below chose.
std::string instruction_set();

/// Switches kernels for the whole process. For tests and benchmarks: no session may be alive.
void use_instruction_set(std::string_view name);

/// Treats denormal floats as zero on this thread while it lives. Adam's moments decay into them,
/// and each one costs the processor a hundred cycles or so.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t callers_flags_;
};

}  // namespace sluice
