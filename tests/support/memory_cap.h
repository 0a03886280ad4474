#pragma once

#include <sys/resource.h>

#include <cstdint>

namespace sluice::testing {

/// While this lives, the process can't grow by more than `bytes`. A sanitizer's allocator doesn't
/// survive that, so under one each allocation of over 256 MiB fails instead, at all times.
class MemoryCap {
 public:
  explicit MemoryCap(int64_t bytes);
  ~MemoryCap();
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;

 private:
  rlimit before_{};
};

/// The bytes that the process has allocated and not freed.
int64_t allocated_bytes();

}  // namespace sluice::testing
