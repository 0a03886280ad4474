#include "sluice/core/cpu.h"

#include <hwy/targets.h>

#include <array>
#include <cstdlib>

#include "sluice/core/errors.h"

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

namespace sluice {
namespace {

struct Target {
  std::string_view name;
  int64_t bits;
};

#if HWY_ARCH_X86
constexpr std::array<Target, 3> kTargets{
    {{"avx512", HWY_AVX3}, {"avx2", HWY_AVX2}, {"ssse3", HWY_SSSE3}}};

constexpr uint64_t kFlushDenormals = 0x8040;  // MXCSR: flush to zero, denormals are zero.
uint64_t float_flags() { return _mm_getcsr(); }
void set_float_flags(uint64_t flags) { _mm_setcsr(static_cast<unsigned>(flags)); }
#else
constexpr std::array<Target, 1> kTargets{{{"neon", HWY_TARGETS}}};

constexpr uint64_t kFlushDenormals = uint64_t{1} << 24;  // FPCR: flush to zero.
uint64_t float_flags() {
  uint64_t flags = 0;
  asm volatile("mrs %0, fpcr" : "=r"(flags));
  return flags;
}
void set_float_flags(uint64_t flags) { asm volatile("msr fpcr, %0" : : "r"(flags)); }
#endif

const std::vector<Target>& usable_targets() {
  static const std::vector<Target> usable = [] {
    std::vector<Target> targets;
    for (const Target& target : kTargets) {
      if ((target.bits & HWY_TARGETS & hwy::SupportedTargets()) != 0) targets.push_back(target);
    }
    return targets;
  }();
  return usable;
}

std::string_view dispatch_to(std::string_view name) {
  for (const Target& target : usable_targets()) {
    if (target.name != name) continue;
    // Lower bits are better targets.
    hwy::DisableTargets((target.bits & -target.bits) - 1);
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
    return target.name;
  }
  fail("this machine has no instruction set '", name, "'; its best is ", usable_targets()[0].name);
}

std::string_view& chosen() {
  static std::string_view name = [] {
    const char* wanted = std::getenv("SLUICE_ISA");
    return dispatch_to(wanted != nullptr ? wanted : usable_targets()[0].name);
  }();
  return name;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Target& target : usable_targets()) names.emplace_back(target.name);
  return names;
}

std::string instruction_set() { return std::string(chosen()); }

void use_instruction_set(std::string_view name) {
  std::string_view& current = chosen();
  current = dispatch_to(name);
}

FlushDenormals::FlushDenormals() : callers_flags_(float_flags()) {
  set_float_flags(callers_flags_ | kFlushDenormals);
}

FlushDenormals::~FlushDenormals() { set_float_flags(callers_flags_); }

}  // namespace sluice
