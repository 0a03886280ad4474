#include "support/memory_cap.h"

#include <malloc.h>
#include <unistd.h>

#include <fstream>

extern "C" {
// Null unless a sanitizer is linked in.
[[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=256:malloc_context_size=4";
}
const char* __tsan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=256";
}
}

namespace sluice::testing {
namespace {

bool is_sanitized() { return __sanitizer_get_current_allocated_bytes != nullptr; }

}  // namespace

MemoryCap::MemoryCap(int64_t bytes) {
  getrlimit(RLIMIT_AS, &before_);
  if (is_sanitized()) return;
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit cap{static_cast<rlim_t>(pages * getpagesize() + bytes), before_.rlim_max};
  setrlimit(RLIMIT_AS, &cap);
}

MemoryCap::~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

int64_t allocated_bytes() {
  if (is_sanitized()) return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

}  // namespace sluice::testing
