#include "sluice/core/memory.h"

#include <sys/mman.h>

#include <array>
#include <cstdlib>

#include "sluice/core/errors.h"

namespace sluice {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// Scalars and short vectors share one allocation with their reference count.
struct alignas(16) SmallBuffer {
  std::array<std::byte, kAlignment> bytes;
};

}  // namespace

size_t byte_size(DType dtype, const Shape& shape) {
  require(shape.is_fully_defined(), "an array needs every size, but its shape is ", shape);
  const auto count = static_cast<size_t>(shape.num_elements());
  require<errors::ResourceExhaustedError>(count <= kMaxTensorBytes / dtype.size(), "a ", dtype,
                                          " tensor of shape ", shape,
                                          " is above the limit of 1 TiB");
  return count * dtype.size();
}

std::shared_ptr<std::byte> allocate(size_t bytes) {
  if (bytes <= sizeof(SmallBuffer)) {
    auto buffer = std::make_shared<SmallBuffer>();
    std::byte* data = buffer->bytes.data();
    return {std::move(buffer), data};
  }
  // Huge pages spare the TLB, and keep a weight matrix from colliding with itself in the caches,
  // which are indexed by physical address.
  const bool is_large = bytes >= kHugePage / 4;
  const size_t alignment = is_large ? kHugePage : kAlignment;
  // glibc's aligned_alloc maps a large block afresh every time, and each run would then wait for
  // the system to clear its results' pages. Its malloc learns to reuse them.
  size_t room = round_up(bytes, alignment) + (is_large ? alignment : 0);
  void* data = is_large ? std::malloc(room) : std::aligned_alloc(alignment, room);
  require<errors::ResourceExhaustedError>(data != nullptr, "out of memory: can't allocate ", bytes,
                                          " bytes");
  std::shared_ptr<void> owner(data, std::free);
  std::align(alignment, bytes, data, room);
  if (is_large) madvise(data, round_up(bytes, alignment), MADV_HUGEPAGE);
  return {std::move(owner), static_cast<std::byte*>(data)};
}

}  // namespace sluice
