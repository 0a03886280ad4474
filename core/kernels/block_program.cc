#include "sluice/core/kernels/block_program.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "sluice/core/memory.h"

namespace sluice::kernels {
namespace {

/// A call costs as much as adding 200 elements. On an LSTM's gates, blocks of half this size are 10
/// to 15% slower, and larger ones crowd the first-level cache.
constexpr int64_t kBlock = 1024;
/// Blocks start on cache lines where they can.
constexpr int64_t kLine = kAlignment / sizeof(float);
/// Elements times terms that take a few microseconds, and so are worth a thread.
constexpr int64_t kWorkPerPart = 1 << 16;

}  // namespace

int BlockProgram::load(const Walk& walk) {
  terms.push_back({.element_bytes = walk.element_bytes(), .input = static_cast<int>(loads.size())});
  loads.push_back(walk);
  return static_cast<int>(terms.size()) - 1;
}

int BlockProgram::call(BlockFunction function, std::vector<int> operands, size_t result_bytes) {
  terms.push_back({function, std::move(operands), result_bytes});
  return static_cast<int>(terms.size()) - 1;
}

bool BlockProgram::may_overwrite(int output, int input) const {
  const auto store = std::ranges::find(stores, output, &Store::output);
  if (std::ranges::count(stores, output, &Store::output) != 1 || !store->walk.is_contiguous() ||
      store->walk != loads[input])
    return false;
  // A block's terms are computed in order, and each is stored at once.
  const int load = static_cast<int>(std::ranges::find(terms, input, &Term::input) - terms.begin());
  return load < store->term &&
         std::none_of(
             terms.begin() + store->term + 1, terms.end(),
             [&](const Term& later) { return std::ranges::count(later.operands, load) > 0; });
}

BlockRunner::BlockRunner(BlockProgram program, int64_t size, int threads)
    : program_(std::move(program)), size_(size) {
  const int64_t work = size * static_cast<int64_t>(program_.terms.size());
  parts_ = static_cast<int>(std::clamp<int64_t>(work / kWorkPerPart, 1, threads));
  choose_blocks();
  schedule();
  assign_buffers();
  for (const auto& sum : program_.sums) {
    totals_.push_back(part_bytes_);
    part_bytes_ += round_up(sum.count * sizeof(double), kAlignment);
  }
}

void BlockRunner::choose_blocks() {
  row_ = size_;
  for (const Walk& walk : program_.loads) {
    if (!walk.is_contiguous() && !walk.is_scalar()) row_ = std::gcd(row_, walk.row().size);
  }
  for (const auto& store : program_.stores) {
    if (!store.walk.is_contiguous()) row_ = std::gcd(row_, store.walk.row().size);
  }
  if (row_ > kBlock / 2) {
    // A row of up to two blocks is better left whole.
    block_ = std::min(row_, round_up(ceil_div(row_, std::max<int64_t>(row_ / kBlock, 1)), kLine));
  } else {
    const int64_t aligned = std::lcm(row_, kLine);
    const int64_t unit = aligned <= kBlock ? aligned : row_;
    block_ = std::min(size_, kBlock / unit * unit);
  }
}

void BlockRunner::schedule() {
  const auto& terms = program_.terms;
  std::vector<std::vector<int>> stores_of(terms.size());
  for (int i = 0; const auto& store : program_.stores) stores_of[store.term].push_back(i++);
  std::vector<std::vector<int>> sums_of(terms.size());
  for (int i = 0; const auto& sum : program_.sums) sums_of[sum.term].push_back(i++);

  for (int term = 0; std::cmp_less(term, terms.size()); ++term) {
    std::vector<int>& stores = stores_of[term];
    if (const int input = terms[term].input; input >= 0) {
      const Walk& walk = program_.loads[input];
      const bool repeats =
          walk.is_scalar() || (walk.repeats_row() && walk.row().size == row_ && block_ >= row_);
      (repeats ? once_ : each_block_)
          .push_back({walk.is_contiguous() ? Action::kPointAtInput : Action::kRead, term, input});
    } else {
      const auto direct = std::ranges::find_if(
          stores, [&](int i) { return program_.stores[i].walk.is_contiguous(); });
      if (direct != stores.end()) {
        each_block_.push_back({Action::kPointAtOutput, term, *direct});
        stores.erase(direct);
      }
      each_block_.push_back({Action::kCall, term});
    }
    for (const int store : stores) each_block_.push_back({Action::kWrite, term, store});
    for (const int sum : sums_of[term]) each_block_.push_back({Action::kSum, term, sum});
  }
}

void BlockRunner::assign_buffers() {
  const auto& terms = program_.terms;
  const size_t count = terms.size();
  size_t most_operands = 0;
  std::vector<size_t> last_use(count);
  for (size_t term = 0; term < count; ++term) {
    last_use[term] = term;
    for (const int operand : terms[term].operands) last_use[operand] = term;
    most_operands = std::max(most_operands, terms[term].operands.size());
  }
  // Scratch memory starts with where each term is now, and room to list one call's operands.
  part_bytes_ = round_up((count + most_operands) * sizeof(void*), kAlignment);

  enum Home { kReusedBuffer, kOwnBuffer, kElsewhere };
  std::vector<Home> homes(count, kReusedBuffer);
  for (const Action& action : once_) homes[action.term] = kOwnBuffer;
  for (const Action& action : each_block_) {
    if (action.kind == Action::kPointAtInput || action.kind == Action::kPointAtOutput) {
      homes[action.term] = kElsewhere;
    }
  }

  // A buffer passes only to a term of the same element size, so a call can work in place.
  buffers_.resize(count);
  std::vector<size_t> finished;
  const auto release = [&](size_t term, size_t now) {
    if (last_use[term] != now || homes[term] != kReusedBuffer) return;
    homes[term] = kElsewhere;
    finished.push_back(term);
  };
  for (size_t term = 0; term < count; ++term) {
    for (const int operand : terms[term].operands) release(operand, term);
    if (homes[term] == kElsewhere) continue;
    const size_t bytes = terms[term].element_bytes;
    const auto free =
        std::ranges::find(finished, bytes, [&](size_t t) { return terms[t].element_bytes; });
    if (homes[term] == kReusedBuffer && free != finished.end()) {
      buffers_[term] = buffers_[*free];
      finished.erase(free);
    } else {
      buffers_[term] = part_bytes_;
      part_bytes_ += round_up(block_ * bytes, kAlignment);
    }
    release(term, term);
  }
}

void BlockRunner::run(void* const* inputs, void* const* outputs, std::byte* scratch,
                      Workers& workers) const {
  workers.run(parts_, [&](int part) {
    const Range range = parts_ == 1
                            ? Range{0, size_}
                            : Range::share(size_, part, parts_, block_ >= row_ ? block_ : kLine);
    run_part(range, inputs, outputs, scratch + part * part_bytes_);
  });
  finish_sums(outputs, scratch);
}

void BlockRunner::finish_sums(void* const* outputs, const std::byte* scratch) const {
  for (size_t s = 0; s < totals_.size(); ++s) {
    const BlockProgram::Sum& sum = program_.sums[s];
    for (int64_t i = 0; i < sum.count; ++i) {
      double total = 0;
      for (int part = 0; part < parts_; ++part) {
        total += reinterpret_cast<const double*>(scratch + part * part_bytes_ + totals_[s])[i];
      }
      static_cast<float*>(outputs[sum.output])[i] = static_cast<float>(total / sum.divisor);
    }
  }
}

void BlockRunner::run_part(Range range, void* const* inputs, void* const* outputs,
                           std::byte* scratch) const {
  const BlockProgram::Term* terms = program_.terms.data();
  auto** places = reinterpret_cast<const std::byte**>(scratch);
  const void** operands = reinterpret_cast<const void**>(scratch) + buffers_.size();
  for (size_t term = 0; term < buffers_.size(); ++term) places[term] = scratch + buffers_[term];
  const auto totals = [&](size_t sum) { return reinterpret_cast<double*>(scratch + totals_[sum]); };
  for (size_t s = 0; s < totals_.size(); ++s) std::fill_n(totals(s), program_.sums[s].count, 0.0);

  const auto perform = [&](const std::vector<Action>& actions, int64_t begin, int64_t count) {
    for (const auto& [kind, term, index] : actions) {
      const auto at_begin = [&](const void* base, const Walk& walk) {
        return static_cast<const std::byte*>(base) + (walk.offset() + begin) * walk.element_bytes();
      };
      if (kind == Action::kCall) {
        for (int i = 0; const int operand : terms[term].operands) operands[i++] = places[operand];
        const auto [loop, parameter] = terms[term].function;
        loop(operands, const_cast<std::byte*>(places[term]), count, parameter);
      } else if (kind == Action::kPointAtInput) {
        places[term] = at_begin(inputs[index], program_.loads[index]);
      } else if (kind == Action::kRead) {
        places[term] = program_.loads[index].read(static_cast<const std::byte*>(inputs[index]),
                                                  begin, count, scratch + buffers_[term]);
      } else if (kind == Action::kSum) {
        program_.sums[index].walk.add(reinterpret_cast<const float*>(places[term]), begin, count,
                                      totals(index));
      } else if (const auto& store = program_.stores[index]; kind == Action::kPointAtOutput) {
        places[term] = at_begin(outputs[store.output], store.walk);
      } else {
        store.walk.write(places[term], begin, count,
                         static_cast<std::byte*>(outputs[store.output]));
      }
    }
  };

  perform(once_, range.begin, std::min(block_, range.size()));
  const bool within_rows = block_ < row_;
  int64_t limit = within_rows ? std::min(range.end, round_up(range.begin + 1, row_)) : range.end;
  for (int64_t begin = range.begin; begin < range.end;) {
    const int64_t count = std::min(block_, limit - begin);
    perform(each_block_, begin, count);
    begin += count;
    if (begin == limit) limit = std::min(range.end, limit + row_);
  }
}

}  // namespace sluice::kernels
