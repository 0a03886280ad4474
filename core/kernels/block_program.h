#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sluice/core/kernels/block_function.h"
#include "sluice/core/kernels/walk.h"
#include "sluice/core/workers.h"

namespace sluice::kernels {

/// Elementwise operations that all have the same number of elements, and where their operands come
/// from and their results go. A term is a load or a call, named by its place in `terms`.
struct BlockProgram {
  struct Term {
    /// For a call, of earlier terms. A load has none.
    BlockFunction function{};
    std::vector<int> operands{};
    size_t element_bytes = 0;
    /// For a load: its place in `loads`, and among the inputs.
    int input = -1;
  };
  struct Store {
    int term;
    int output;
    Walk walk;
  };
  /// A float32 term that is added up. The walk is over the totals, and stays on one along a row.
  struct Sum : Store {
    /// How many totals there are.
    int64_t count;
    double divisor;
  };

  /// Adds an input that is read along `walk`, and gives its term.
  int load(const Walk& walk);
  int call(BlockFunction function, std::vector<int> operands, size_t result_bytes);

  /// Whether an output may have an input's memory, if their elements are as many and as large.
  bool may_overwrite(int output, int input) const;

  std::vector<Term> terms;
  std::vector<Walk> loads;
  std::vector<Store> stores;
  std::vector<Sum> sums;
};

/// Runs a program on one block of elements after another, so that the terms between its inputs and
/// its outputs never leave the first-level cache.
class BlockRunner {
 public:
  /// For the first `size` positions of the program's walks.
  BlockRunner(BlockProgram program, int64_t size, int threads);

  size_t scratch_bytes() const { return part_bytes_ * parts_; }

  /// An output may be an input only where `BlockProgram::may_overwrite` says so.
  void run(void* const* inputs, void* const* outputs, std::byte* scratch, Workers& workers) const;

 private:
  struct Action {
    enum Kind { kPointAtInput, kPointAtOutput, kRead, kCall, kWrite, kSum };

    Kind kind;
    int term;
    /// The load, store or sum that it concerns.
    int index = 0;
  };

  void choose_blocks();
  void schedule();
  void assign_buffers();
  void run_part(Range range, void* const* inputs, void* const* outputs, std::byte* scratch) const;
  void finish_sums(void* const* outputs, const std::byte* scratch) const;

  BlockProgram program_;
  int64_t size_;
  /// A length that the rows of all the walks are multiples of.
  int64_t row_ = 0;
  /// The most elements in a block, which is whole rows or else lies within one.
  int64_t block_ = 0;
  int parts_ = 1;
  /// Reads that give the same for every block.
  std::vector<Action> once_;
  std::vector<Action> each_block_;
  /// For each term, where its buffer is in a part's scratch memory.
  std::vector<size_t> buffers_;
  /// The same for each sum's totals so far, which are doubles.
  std::vector<size_t> totals_;
  size_t part_bytes_ = 0;
};

}  // namespace sluice::kernels
