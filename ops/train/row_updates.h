#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "sluice/core/kernels/gather.h"
#include "sluice/core/kernels/golden_place.h"
#include "sluice/ops/op_support.h"

// What the ops that change variables in place share.
namespace sluice {

/// Below this many elements, an update is done before another thread would have started.
inline constexpr int64_t kUpdateGrain = 8192;

/// Makes an op that updates rows check its inputs in steps of their own: that the indices are in
/// range, and that no integer divisor is zero. All such checks then come before a run's first
/// write, so a refused run changes nothing, though the updates work in place.
OpDef with_early_checks(OpDef update, int indices, std::optional<int> divisors = {});

/// The rows of a variable that an op picks by index. The op must have `with_early_checks`.
class IndexedRows {
 public:
  /// The variable is input 0.
  IndexedRows(const Binding& b, int indices_input)
      : input_(indices_input),
        is_wide_(b.dtype(indices_input) == int64),
        count_(b.size(indices_input)),
        row_size_(b.shape(0).slice(1).num_elements()) {}

  int64_t row_size() const { return row_size_; }

  /// Calls `update(row, i)` for each index `i`, in order for any one row.
  template <class Update>
  void for_each(const KernelArgs& args, const Update& update) const {
    // Threads divide the variable's rows, not the indices, since those may repeat. Short rows go
    // in groups, so that few cache lines have two writers.
    const int parts = args.workers.parts_for(count_ * row_size_, 4 * kUpdateGrain);
    const int group_bits = row_size_ < 64 ? 6 : 0;
    args.workers.run(parts, [&](int part) {
      const kernels::IndexReader indices{args.in(input_), is_wide_};
      const Update own_update = update;  // A copy, which its stores can't alias.
      if (parts == 1) {
        for (int64_t i = 0, count = count_; i < count; ++i) own_update(indices[i], i);
        return;
      }
      // Listing a thread's own first spares a branch that can't be predicted.
      std::array<int64_t, 256> own;
      for (int64_t i = 0; i < count_;) {
        size_t found = 0;
        for (; i < count_ && found < own.size(); ++i) {
          own[found] = i;
          found += kernels::golden_place(indices[i] >> group_bits, parts) == part;
        }
        for (const int64_t each : std::span(own).first(found)) own_update(indices[each], each);
      }
    });
  }

 private:
  int input_;
  bool is_wide_;
  int64_t count_;
  int64_t row_size_;
};

}  // namespace sluice
