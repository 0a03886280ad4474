#include "sluice/core/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "sluice/core/errors.h"

namespace sluice {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// Scalars and short vectors share one allocation with their reference count.
struct alignas(16) SmallBuffer {
  std::array<std::byte, kAlignment> bytes;
};

void* allocate_aligned(size_t alignment, size_t bytes) {
  void* data = std::aligned_alloc(alignment, round_up(bytes, alignment));
  require<errors::ResourceExhaustedError>(data != nullptr, "out of memory: can't allocate ", bytes,
                                          " bytes");
  return data;
}

// Keeps the latest large blocks that were freed. The C library would give them back to the system,
// and each run would then wait for that to clear its results' pages.
class LargeBlocks {
 public:
  // Never destroyed, since an array may outlive any static object.
  static LargeBlocks& instance() {
    static auto* const blocks = new LargeBlocks;
    return *blocks;
  }

  void* take(size_t bytes) {
    const size_t size = round_up(bytes, kHugePage);
    {
      const std::lock_guard lock(mutex_);
      const auto latest = std::ranges::find(kept_, size, &Block::size);
      if (latest != kept_.end()) {
        void* data = latest->data;
        kept_.erase(latest);
        return data;
      }
      // A program's peak is where it makes its largest arrays, and what is kept shouldn't add to
      // it.
      if (size > kMostBytes) keep_at_most(0);
    }
    // Huge pages spare the TLB, and keep a weight matrix from colliding with itself in the caches,
    // which are indexed by physical address.
    void* data = allocate_aligned(kHugePage, bytes);
    madvise(data, size, MADV_HUGEPAGE);
    return data;
  }

  void give_back(void* data, size_t bytes) {
    const size_t size = round_up(bytes, kHugePage);
    if (size > kMostBytes) return std::free(data);
    const std::lock_guard lock(mutex_);
    keep_at_most(kMostBytes - size);
    kept_.insert(kept_.begin(), {data, size});
  }

 private:
  static constexpr size_t kMostBytes = size_t{48} << 20;

  struct Block {
    void* data;
    size_t size;
  };

  // With room for all, giving back can't fail.
  LargeBlocks() { kept_.reserve(kMostBytes / kHugePage); }

  void keep_at_most(size_t bytes) {
    size_t total = 0;
    std::erase_if(kept_, [&](const Block& block) {
      total += block.size;
      if (total > bytes) std::free(block.data);
      return total > bytes;
    });
  }

  std::mutex mutex_;
  // The latest first.
  std::vector<Block> kept_;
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
  if (bytes < kHugePage / 4) {
    return {static_cast<std::byte*>(allocate_aligned(kAlignment, bytes)), std::free};
  }
  return {static_cast<std::byte*>(LargeBlocks::instance().take(bytes)),
          [bytes](std::byte* data) { LargeBlocks::instance().give_back(data, bytes); }};
}

}  // namespace sluice
