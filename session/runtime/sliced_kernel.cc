#include "sluice/session/runtime/sliced_kernel.h"

#include <algorithm>
#include <array>

#include "sluice/core/kernels/copy_bytes.h"
#include "sluice/core/memory.h"

namespace sluice {
namespace {

constexpr size_t kPage = 4096;
constexpr int64_t kSummedElementsPerPart = 1 << 14;

class SlicedKernel {
 public:
  SlicedKernel(const Binding& c, const Slicing& slicing)
      : slicing_(slicing), threads_(c.threads()) {
    for (const auto& plan : slicing.plans)
      thread_bytes_ = std::max(thread_bytes_, plan->arena_bytes);
    const int64_t most_rows = ceil_div(slicing.rows, slicing.num_slices);
    for (int i = 0; i < c.num_inputs(); ++i) {
      Input& input = inputs_.emplace_back(Input{slicing.parts.inputs[i]});
      if (input.part == RowSplit::kWhole) continue;
      const size_t bytes = byte_size(c.dtype(i), c.shape(i));
      input.row_bytes = bytes / slicing.rows;
      if (input.part != RowSplit::kColumns) continue;
      input.lines = c.size(i) / c.shape(i)[-1];
      input.gathered = reserve(input.row_bytes * most_rows);
    }
    for (int i = static_cast<int>(slicing.num_updates); i < c.num_outputs(); ++i) {
      const size_t bytes = byte_size(c.output_dtype(i), c.output_shape(i));
      Output& output = outputs_.emplace_back(Output{.index = i, .row_bytes = bytes / slicing.rows});
      if (slicing.parts.outputs[i] != RowSplit::kSummed) continue;
      const TensorInfo info{c.output_dtype(i), c.output_shape(i)};
      output.add = get_op("Add").block(Binding({}, {&info, &info}, {&info}, {}, nullptr));
      output.count = c.output_size(i);
      output.element_bytes = info.dtype.size();
      output.total = reserve(bytes);
      output.term = reserve(bytes);
    }
    // Prefetchers stop at a page's end, so they don't pull in another thread's lines.
    thread_bytes_ = round_up(thread_bytes_, kPage) + kPage;
  }

  size_t scratch_bytes() const { return thread_bytes_ * threads_; }

  void operator()(const KernelArgs& args) const {
    args.workers.run(threads_, [&](int thread) {
      const Range mine = Range::share(slicing_.num_slices, thread, threads_);
      for (int64_t slice = mine.begin; slice < mine.end; ++slice) {
        run_slice(args, thread, slice, slice == mine.begin);
      }
    });
    for (const Output& output : outputs_) {
      if (!output.is_summed() || threads_ == 1) continue;
      args.workers.for_ranges(output.count, kSummedElementsPerPart, [&](Range range, int) {
        const size_t skip = range.begin * output.element_bytes;
        for (int thread = 1; thread < threads_; ++thread) {
          add(output, total(args, output, 0) + skip, total(args, output, thread) + skip,
              range.size());
        }
      });
    }
  }

 private:
  struct Input {
    RowSplit::Part part;
    size_t row_bytes = 0;
    // Columns aren't contiguous, so a slice's piece of each line is gathered first.
    int64_t lines = 0;
    size_t gathered = 0;
  };

  struct Output {
    bool is_summed() const { return add.loop != nullptr; }

    int index = 0;
    size_t row_bytes = 0;
    // A sum has a running total and one slice's term in each thread's scratch memory.
    kernels::BlockFunction add{};
    int64_t count = 0;
    size_t element_bytes = 0;
    size_t total = 0;
    size_t term = 0;
  };

  size_t reserve(size_t bytes) {
    const size_t offset = round_up(thread_bytes_, kAlignment);
    thread_bytes_ = offset + bytes;
    return offset;
  }

  std::byte* memory_of(const KernelArgs& args, int thread) const {
    return args.scratch() + thread * thread_bytes_;
  }

  std::byte* total(const KernelArgs& args, const Output& output, int thread) const {
    return thread == 0 ? args.out(output.index) : memory_of(args, thread) + output.total;
  }

  static void add(const Output& output, std::byte* total, const std::byte* term, int64_t count) {
    const std::array<const void*, 2> operands{total, term};
    output.add.loop(operands.data(), total, count, output.add.parameter);
  }

  std::byte* piece(const Input& input, std::byte* whole, Range rows, std::byte* memory) const {
    if (input.part != RowSplit::kColumns) return whole + rows.begin * input.row_bytes;
    const size_t column_bytes = input.row_bytes / input.lines;
    for (int64_t line = 0; line < input.lines; ++line) {
      kernels::copy_bytes(memory + input.gathered + line * rows.size() * column_bytes,
                          whole + (line * slicing_.rows + rows.begin) * column_bytes,
                          rows.size() * column_bytes);
    }
    return memory + input.gathered;
  }

  void run_slice(const KernelArgs& args, int thread, int64_t slice, bool is_first) const {
    const Range rows =
        Range::share(slicing_.rows, static_cast<int>(slice), static_cast<int>(slicing_.num_slices));
    const Plan& plan = *slicing_.plans[rows.size() - slicing_.rows / slicing_.num_slices];
    std::byte* memory = memory_of(args, thread);
    std::byte** bases = Plan::bases(memory);
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      bases[plan.base_of_argument(i)] = piece(inputs_[i], args.state(i), rows, memory);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Output& output = outputs_[i];
      std::byte*& base = bases[plan.base_of_output(plan.result_outputs[i])];
      if (output.is_summed()) {
        base = is_first ? total(args, output, thread) : memory + output.term;
      } else {
        base = args.out(output.index) + rows.begin * output.row_bytes;
      }
    }
    plan.execute(memory, Workers::serial(), args.run);
    for (const Output& output : outputs_) {
      if (output.is_summed() && !is_first)
        add(output, total(args, output, thread), memory + output.term, output.count);
    }
  }

  Slicing slicing_;
  int threads_;
  size_t thread_bytes_ = 0;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
};

}  // namespace

Kernel bind_sliced(const Binding& binding, const Slicing& slicing) {
  SlicedKernel kernel(binding, slicing);
  const size_t scratch_bytes = kernel.scratch_bytes();
  return {std::move(kernel), scratch_bytes};
}

}  // namespace sluice
