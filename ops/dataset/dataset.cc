#include "sluice/ops/dataset.h"

#include <random>
#include <unordered_set>

#include "sluice/core/kernels/permutation.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/dataset/over_batch.h"
#include "sluice/ops/dataset/rows.h"
#include "sluice/ops/op_support.h"

namespace sluice::data {
namespace {

// Whether `tensor` has the same value in every run.
bool is_constant(const Tensor& tensor) {
  std::vector<const Node*> pending{&tensor.node()};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node->type == "Const" || !seen.insert(node).second) continue;
    if (node->inputs.empty() || node->type == "PlaceholderWithDefault" || !node->def ||
        node->def->has(kStateful)) {
      return false;
    }
    for (const Output& input : node->inputs) pending.push_back(input.node);
  }
  return true;
}

// Python takes -1 for "all" and "for ever".
int64_t count_or_endless(std::string_view method, int64_t count) {
  require(count >= -1, method, ": the count must be -1 or more, but is ", count);
  return count == -1 ? kEndless : count;
}

void require_size(const std::vector<Tensor>& element, size_t taken) {
  require(element.size() == taken, "map: the function takes ", taken,
          " tensors, but an element has ", element.size());
}

void apply_maps(const std::vector<Dataset::Function>& maps, std::vector<Tensor>& element) {
  for (const Dataset::Function& function : maps) element = function(element);
}

}  // namespace

Dataset Dataset::from_tensor_slices(const Array& tensor, CallSite) {
  return from_tensor_slices(std::vector{convert_to_tensor(tensor)});
}

Dataset Dataset::from_tensor_slices(const Tensor& tensor, CallSite) {
  return from_tensor_slices(std::vector{tensor});
}

Dataset Dataset::from_tensor_slices(std::initializer_list<Input> tensors) {
  const OpScope scope({}, "tensors", tensors);
  std::vector<Tensor> sources;
  for (const Input& tensor : tensors) sources.push_back(tensor.to_tensor({}, "component"));
  return from_tensor_slices(sources);
}

Dataset Dataset::from_tensor_slices(const std::vector<Tensor>& tensors, CallSite) {
  require(!tensors.empty(), "from_tensor_slices needs at least one tensor");
  Shape rows{None};
  for (const Tensor& tensor : tensors) {
    require(tensor.shape().rank() != 0,
            "from_tensor_slices cannot slice a scalar; braces list several tensors, so write a "
            "single one as Array{1, 2, 3}");
    require(rows.is_compatible_with({tensor.shape()[0]}), "from_tensor_slices: one tensor has ",
            rows[0], " rows, but another has shape ", tensor.shape());
    rows = rows.merge_with({tensor.shape()[0]});
  }
  Dataset dataset;
  dataset.sources_ = tensors;
  return dataset;
}

Dataset Dataset::range(int64_t stop, CallSite) {
  const Array numbers = evaluate_op(get_op("Range"), {int64_t{0}, stop, int64_t{1}})[0];
  return from_tensor_slices(numbers);
}

Dataset Dataset::then(Stage stage) const {
  Dataset next = *this;
  next.stages_.push_back(stage);
  return next;
}

Dataset Dataset::shuffle(int64_t buffer_size, const ShuffleOptions& options) const {
  require(buffer_size > 0, "shuffle: buffer_size must be positive, but is ", buffer_size);
  const std::optional<int64_t> graph_seed = sources_[0].graph().seed();
  const uint64_t seed = options.seed ? *options.seed
                        : graph_seed ? kernels::mix_key(*graph_seed, stages_.size())
                                     : std::random_device()();
  return then({options.reshuffle_each_iteration ? Stage::kShuffle : Stage::kShuffleOnce,
               buffer_size, static_cast<int64_t>(kernels::mix_key(0, seed))});
}

Dataset Dataset::repeat(int64_t count) const {
  return then({Stage::kRepeat, count_or_endless("repeat", count)});
}

Dataset Dataset::batch(int64_t batch_size, bool drop_remainder) const {
  require(batch_size > 0 && batch_size <= INT32_MAX, "batch: batch_size cannot be ", batch_size);
  require(!last_batch_may_be_short_,
          "batch: cannot stack batches of which one may be short; drop the remainder of the first");
  const int64_t rows = sources_[0].shape()[0];
  int64_t length = rows == None ? 1 : rows;
  for (const Stage& stage : stages_) length = length_after(stage, length);
  const bool divides = length == kEndless || (rows != None && length % batch_size == 0);

  Dataset next = then({Stage::kBatch, batch_size, drop_remainder ? 1 : 0});
  next.last_batch_may_be_short_ = !drop_remainder && !divides;
  auto& maps = next.maps_within_batch_;
  maps.insert(maps.end(), later_maps_.begin(), later_maps_.end());
  next.later_maps_.clear();
  for (Function& function : maps) function = over_batch(function, batch_size);
  return next;
}

Dataset Dataset::take(int64_t count) const {
  return then({Stage::kTake, count_or_endless("take", count)});
}

Dataset Dataset::skip(int64_t count) const {
  return then({Stage::kSkip, count_or_endless("skip", count)});
}

Dataset Dataset::shard(int64_t num_shards, int64_t index) const {
  require(index >= 0 && index < num_shards, "shard: there is no shard ", index, " of ", num_shards);
  return then({Stage::kShard, num_shards, index});
}

Dataset Dataset::map(const std::function<TensorList(Tensor)>& function) const {
  return map_list([function](const std::vector<Tensor>& element) {
    require_size(element, 1);
    return function(element[0]);
  });
}

Dataset Dataset::map(const std::function<TensorList(Tensor, Tensor)>& function) const {
  return map_list([function](const std::vector<Tensor>& element) {
    require_size(element, 2);
    return function(element[0], element[1]);
  });
}

Dataset Dataset::map(const std::function<TensorList(Tensor, Tensor, Tensor)>& function) const {
  return map_list([function](const std::vector<Tensor>& element) {
    require_size(element, 3);
    return function(element[0], element[1], element[2]);
  });
}

Dataset Dataset::map_list(Function function) const {
  Dataset next = *this;
  next.later_maps_.emplace_back(
      [function = std::move(function)](const std::vector<Tensor>& element) {
        TensorList results = function(element);
        require(!results.empty(), "map: the function must return at least one tensor");
        return results;
      });
  return next;
}

Iterator Dataset::make_one_shot_iterator(CallSite) const {
  for (const Tensor& source : sources_) {
    require(is_constant(source), "a one-shot iterator needs constant data, but '", source.name(),
            "' may change from run to run; use make_initializable_iterator");
  }
  return {*this, "OneShotIterator"};
}

Iterator Dataset::make_initializable_iterator(CallSite) const { return {*this, "IteratorV2"}; }

Iterator::Iterator(Dataset dataset, const std::string& default_name)
    : dataset_(std::move(dataset)) {
  const OpScope scope({}, default_name, InputList(dataset_.sources_));
  name_ = scope.node_name();
  std::vector<Operation> steps{rewind(name_)};
  for (const Tensor& source : dataset_.sources_) {
    if (is_constant(source)) {
      tables_.push_back(source);
      continue;
    }
    // Outside the global variables, so that neither their initializer nor a Saver touches it.
    const Variable table(source, {.trainable = false,
                                  .collections = {"iterator_data"},
                                  .validate_shape = false,
                                  .name = "data"});
    tables_.push_back(table);
    steps.push_back(table.initializer());
  }
  initializer_ = group(steps, "initializer");
}

std::vector<Tensor> Iterator::get_next_list(CallSite) const {
  const OpScope scope({}, "IteratorGetNext", InputList(tables_));
  std::vector<Tensor> lengths;
  lengths.reserve(tables_.size());
  for (const Tensor& table : tables_) lengths.push_back(shape(table, {.out_type = int64})[0]);
  const NextRows next = next_rows(name_, dataset_.stages_, stack(lengths));

  std::vector<Tensor> element;
  for (size_t i = 0; i < tables_.size(); ++i) {
    element.push_back(gather(tables_[i], next.rows));
    element[i].set_shape(next.rows.shape().concatenate(dataset_.sources_[i].shape().slice(1)));
  }
  apply_maps(dataset_.maps_within_batch_, element);
  if (dataset_.last_batch_may_be_short_) {
    for (Tensor& tensor : element) tensor = tensor[Slice{.stop = next.count}];
  }
  apply_maps(dataset_.later_maps_, element);
  return element;
}

std::vector<Tensor> Iterator::next_of_size(size_t count) const {
  std::vector<Tensor> element = get_next_list();
  require(element.size() == count, "an element has ", element.size(), " tensors, not ", count,
          "; call get_next<", element.size(), ">()");
  return element;
}

Tensor Iterator::get_next(CallSite) const { return next_of_size(1)[0]; }

}  // namespace sluice::data
