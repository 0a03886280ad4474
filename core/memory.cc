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

// Keeps large blocks that were freed. The C library would give them back to the system, and each
// run would then wait for that to clear its results' pages.
//
// Any of the latest blocks are kept, up to `kSpareBytes`. Beyond that, only sizes that were asked
// for again are, and they make way for new blocks, so that large arrays peak no higher for them.
class LargeBlocks {
 public:
  struct Block {
    void* data;
    size_t size;
    bool recurs;
  };

  // Never destroyed, since an array may outlive any static object.
  static LargeBlocks& instance() {
    static auto* const blocks = new LargeBlocks;
    return *blocks;
  }

  Block take(size_t bytes) {
    const size_t size = round_up(bytes, kHugePage);
    bool recurs = false;
    {
      const std::lock_guard lock(mutex_);
      const auto latest = std::ranges::find(kept_, size, &Block::size);
      if (latest != kept_.end()) {
        void* data = latest->data;
        kept_.erase(latest);
        return {data, size, true};
      }
      recurs = std::ranges::count(released_sizes_, size) > 0;
      // A program's peak is where it makes its largest arrays.
      keep_at_most(size > kSpareBytes ? 0 : std::max(kept_bytes(), kSpareBytes + size) - size);
    }
    // Huge pages spare the TLB, and keep a weight matrix from colliding with itself in the caches,
    // which are indexed by physical address.
    void* data = allocate_aligned(kHugePage, bytes);
    madvise(data, size, MADV_HUGEPAGE);
    return {data, size, recurs};
  }

  void give_back(const Block& block) {
    const std::lock_guard lock(mutex_);
    if (!block.recurs && block.size > kSpareBytes) return release(block);
    keep_at_most(block.recurs ? SIZE_MAX : std::max(kept_bytes(), kSpareBytes) - block.size);
    // This lets the system take the pages if it runs short, for a sixth of the time of a fill.
    if (kept_bytes() + block.size > kReclaimableFrom) madvise(block.data, block.size, MADV_FREE);
    kept_.insert(kept_.begin(), block);
  }

 private:
  static constexpr size_t kSpareBytes = size_t{48} << 20;
  static constexpr size_t kReclaimableFrom = size_t{256} << 20;
  static constexpr size_t kMostBlocks = 64;

  // With room for all, giving back can't fail.
  LargeBlocks() { kept_.reserve(kMostBlocks); }

  size_t kept_bytes() const {
    size_t total = 0;
    for (const Block& block : kept_) total += block.size;
    return total;
  }

  void keep_at_most(size_t bytes) {
    for (; kept_bytes() > bytes || kept_.size() == kMostBlocks; kept_.pop_back()) {
      release(kept_.back());
    }
  }

  void release(const Block& block) {
    std::free(block.data);
    std::shift_right(released_sizes_.begin(), released_sizes_.end(), 1);
    released_sizes_.front() = block.size;
  }

  std::mutex mutex_;
  // In both, the latest comes first.
  std::vector<Block> kept_;
  std::array<size_t, 16> released_sizes_{};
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
  const LargeBlocks::Block block = LargeBlocks::instance().take(bytes);
  return {static_cast<std::byte*>(block.data),
          [block](std::byte* /*data*/) { LargeBlocks::instance().give_back(block); }};
}

}  // namespace sluice
