#include "sluice/ops/dataset/rows.h"

#include <algorithm>

#include "sluice/core/kernels/permutation.h"
#include "sluice/ops/op_support.h"

namespace sluice {
namespace data {
namespace {

// The attribute lists each stage's three numbers in turn.
std::vector<Stage> stages_of(const OpContext& c) {
  const auto numbers = c.attr<std::vector<int64_t>>("stages", {});
  require(numbers.size() % 3 == 0, "each stage needs three numbers");
  std::vector<Stage> stages;
  for (size_t i = 0; i < numbers.size(); i += 3) {
    const Stage stage{static_cast<Stage::Kind>(numbers[i]), numbers[i + 1], numbers[i + 2]};
    const bool may_be_zero =
        stage.kind == Stage::kRepeat || stage.kind == Stage::kTake || stage.kind == Stage::kSkip;
    require(stage.kind >= Stage::kShuffle && stage.kind <= Stage::kShard &&
                stage.count >= (may_be_zero ? 0 : 1) &&
                (stage.kind != Stage::kShard || (stage.detail >= 0 && stage.detail < stage.count)),
            "stage ", i / 3, " is not valid");
    stages.push_back(stage);
  }
  return stages;
}

void infer_next_rows(Inference& c) {
  require(c.shape(0).is_compatible_with({None}) && c.shape(0)[0] != 0,
          "lengths must list one length or more, but has shape ", c.shape(0));
  Shape batches;
  for (const Stage& stage : stages_of(c)) {
    if (stage.kind == Stage::kBatch) batches.insert(0, stage.count);
  }
  c.output(int64, batches);
  c.output(int32, {});
}

// A place in the sequence that some stage gives, and which pass over that sequence it is in.
struct Place {
  int64_t position;
  uint64_t pass;
};

// Where `stage` takes its element at `place` from, among the `length` that it is given. For a
// batch, that is its first element.
Place source_of(Place place, const Stage& stage, int64_t length) {
  const int64_t position = place.position;
  switch (stage.kind) {
    case Stage::kShuffle:
    case Stage::kShuffleOnce: {
      const int64_t start = position - position % stage.count;
      const uint64_t pass = stage.kind == Stage::kShuffle ? place.pass : 0;
      const uint64_t key = kernels::mix_key(kernels::mix_key(stage.detail, pass), start);
      const int64_t window = std::min(stage.count, length - start);
      return {start + kernels::permuted_place(position - start, window, key), place.pass};
    }
    case Stage::kRepeat:
      return {position % length, kernels::mix_key(place.pass, position / length)};
    case Stage::kBatch:
      return {position * stage.count, place.pass};
    case Stage::kSkip:
      return {position + stage.count, place.pass};
    case Stage::kShard:
      return {position * stage.count + stage.detail, place.pass};
    case Stage::kTake:
      break;
  }
  return place;
}

// Fills `rows` with the `count` rows of the element at `place`, and gives its outermost batch size.
int64_t find_rows(const std::vector<Stage>& stages, const int64_t* lengths, Place element,
                  int64_t* rows, int64_t count) {
  int64_t batch_size = None;
  for (int64_t i = 0; i < count; ++i) {
    Place place = element;
    int64_t rows_in_member = count;
    for (auto k = std::ssize(stages) - 1; k >= 0; --k) {
      place = source_of(place, stages[k], lengths[k]);
      if (stages[k].kind != Stage::kBatch) continue;
      const int64_t members = std::min(stages[k].count, lengths[k] - place.position);
      if (batch_size == None) batch_size = members;
      rows_in_member /= stages[k].count;
      place.position += std::min(i / rows_in_member % stages[k].count, members - 1);
    }
    rows[i] = place.position;
  }
  return batch_size;
}

// Several nodes share an iterator, so its counters go by an attribute and not by a node's name.
std::atomic<int64_t>* counter_of(const Binding& c, std::string_view suffix) {
  return &(*c.device().counters)[cat(c.attr<std::string>("shared_name"), suffix)];
}

Kernel bind_next_rows(const Binding& c) {
  const std::vector<Stage> stages = stages_of(c);
  const auto run = [stages, sources = c.size(0), count = c.output_size(),
                    next = counter_of(c, "/position"),
                    rewinds = counter_of(c, "/rewinds")](const KernelArgs& args) {
    const auto* given = args.in<int64_t>(0);
    if (given[0] < 0 || std::count(given, given + sources, given[0]) != sources) {
      fail("a dataset's tensors must have equally many rows, but have ",
           Array::wrap(given, {sources}));
    }
    auto* lengths = args.scratch<int64_t>();
    lengths[0] = given[0];
    for (size_t k = 0; k < stages.size(); ++k) lengths[k + 1] = length_after(stages[k], lengths[k]);

    int64_t position = *next;
    do {
      require<errors::OutOfRangeError>(position >= 0 && position < lengths[stages.size()],
                                       "End of sequence");
    } while (!next->compare_exchange_weak(position, position + 1));
    const Place element{position, static_cast<uint64_t>(*rewinds)};
    *args.out<int32_t>(1) = find_rows(stages, lengths, element, args.out<int64_t>(), count);
  };
  return {run, (stages.size() + 1) * sizeof(int64_t)};
}

Kernel bind_rewind(const Binding& c) {
  return {
      [next = counter_of(c, "/position"), rewinds = counter_of(c, "/rewinds")](const KernelArgs&) {
        *next = 0;
        ++*rewinds;
      }};
}

}  // namespace

int64_t length_after(const Stage& stage, int64_t length) {
  const int64_t n = stage.count;
  if (stage.kind == Stage::kTake) return std::min(length, n);
  if (stage.kind == Stage::kRepeat) return n != 0 && length > kEndless / n ? kEndless : length * n;
  if (stage.kind == Stage::kSkip && n >= length) return 0;
  if (length == kEndless) return kEndless;
  if (stage.kind == Stage::kSkip) return length - n;
  if (stage.kind == Stage::kShard) return length / n + (length % n > stage.detail ? 1 : 0);
  if (stage.kind == Stage::kBatch) return length / n + (length % n > 0 && !stage.detail ? 1 : 0);
  return length;
}

NextRows next_rows(const std::string& iterator, const std::vector<Stage>& stages,
                   const Tensor& lengths) {
  std::vector<int64_t> numbers;
  for (const Stage& stage : stages) {
    numbers.insert(numbers.end(), {stage.kind, stage.count, stage.detail});
  }
  const Operation op =
      add_op("DatasetNextRows", {lengths}, {{"shared_name", iterator}, {"stages", numbers}});
  return {op.output(0), op.output(1)};
}

Operation rewind(const std::string& iterator) {
  return add_op("DatasetRewind", {}, {{"shared_name", iterator}});
}

}  // namespace data

void add_dataset_ops(OpTable& table) {
  table.add({.name = "DatasetNextRows",
             .inputs = {{"lengths", "", int64}},
             .traits = kStateful | kChecksValues,
             .infer = data::infer_next_rows,
             .gradient = no_gradient,
             .bind = data::bind_next_rows});
  table.add({.name = "DatasetRewind",
             .traits = kStateful | kSideEffect,
             .infer = [](Inference&) {},
             .gradient = no_gradient,
             .bind = data::bind_rewind});
}

}  // namespace sluice
