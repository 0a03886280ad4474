#include "sluice/core/kernels/copy_bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/copy_bytes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void copy_vectors(uint8_t* to, const uint8_t* from, int64_t bytes) {
  const hn::ScalableTag<uint8_t> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  hn::StoreU(hn::LoadU(d, from), d, to);
  const int64_t aligned = kLanes - static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) % kLanes);
  HWY_UNROLL(4)
  for (int64_t at = aligned; at < bytes - kLanes; at += kLanes) {
    hn::Store(hn::LoadU(d, from + at), d, to + at);
  }
  hn::StoreU(hn::LoadU(d, from + bytes - kLanes), d, to + bytes - kLanes);
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(copy_vectors);

void copy_many_bytes(std::byte* to, const std::byte* from, int64_t bytes) {
  // Between these sizes `memcpy` uses a string instruction, which on Zen 4 takes up to seven times
  // as long, depending on where the two buffers lie.
  if (bytes >= (2 << 10) && bytes <= (1 << 20)) {
    HWY_DYNAMIC_DISPATCH(copy_vectors)(reinterpret_cast<uint8_t*>(to),
                                       reinterpret_cast<const uint8_t*>(from), bytes);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace sluice::kernels
#endif
