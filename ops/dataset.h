#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sluice/graph/gradients.h"
#include "sluice/ops/array.h"

/// `tf.data`, over tensors that fit in memory.
///
///     auto examples = data::Dataset::from_tensor_slices({images, labels});
///     auto batches = examples.shuffle(60000).batch(100).repeat();
///     auto [x, y] = batches.make_one_shot_iterator().get_next<2>();
///
/// An iterator's position is saved in checkpoints. Its ops are Sluice's own, which TensorFlow
/// doesn't know.
namespace sluice::data {

class Iterator;

struct ShuffleOptions {
  /// By default it follows from the graph's seed, if that is set.
  std::optional<int64_t> seed{};
  bool reshuffle_each_iteration = true;
};

/// A sequence of elements, each of one tensor or several. Its methods give new datasets.
class Dataset {
 public:
  /// Element `i` is row `i` of `tensor`.
  static Dataset from_tensor_slices(const Array& tensor, CallSite = {});
  static Dataset from_tensor_slices(const Tensor& tensor, CallSite = {});
  /// Element `i` is row `i` of each of `tensors`, as in Python's `from_tensor_slices((x, y))`.
  static Dataset from_tensor_slices(std::initializer_list<Input> tensors);
  static Dataset from_tensor_slices(const std::vector<Tensor>& tensors, CallSite = {});
  /// The int64 numbers below `stop`.
  static Dataset range(int64_t stop, CallSite = {});

  /// Shuffles each run of `buffer_size` elements, and so all of them if there are no more.
  Dataset shuffle(int64_t buffer_size, const ShuffleOptions& options = {}) const;
  /// `count` times, or for ever.
  Dataset repeat(int64_t count = None) const;
  /// The last batch is smaller if the elements run out, unless it is dropped.
  Dataset batch(int64_t batch_size, bool drop_remainder = false) const;
  Dataset take(int64_t count) const;
  Dataset skip(int64_t count) const;
  /// Every `num_shards`th element, starting with number `index`.
  Dataset shard(int64_t num_shards, int64_t index) const;
  /// These change nothing: the data is in memory already.
  Dataset prefetch(int64_t /*buffer_size*/) const { return *this; }
  Dataset cache() const { return *this; }

  /// `function` builds the ops for one element, and returns a tensor or a vector of them. It is
  /// called by `get_next`, perhaps several times, so what it refers to must live until then.
  ///
  /// Ahead of `batch`, elementwise ops, reshapes and `one_hot` run once for a whole batch. Any
  /// other op makes the function be built again for each place in it.
  Dataset map(const std::function<TensorList(Tensor)>& function) const;
  Dataset map(const std::function<TensorList(Tensor, Tensor)>& function) const;
  Dataset map(const std::function<TensorList(Tensor, Tensor, Tensor)>& function) const;
  using Function = std::function<TensorList(const std::vector<Tensor>&)>;
  /// `map`, for elements of any number of tensors.
  Dataset map_list(Function function) const;

  /// For a dataset of constants.
  Iterator make_one_shot_iterator(CallSite = {}) const;
  /// Its initializer reads the dataset's tensors, which may be fed, and goes back to the start.
  Iterator make_initializable_iterator(CallSite = {}) const;

  /// One step in deciding which rows make up an element.
  struct Stage {
    enum Kind : int64_t { kShuffle, kShuffleOnce, kRepeat, kBatch, kTake, kSkip, kShard };

    Kind kind;
    int64_t count;
    /// A shuffle's seed, whether a batch drops its remainder, or a shard's index.
    int64_t detail = 0;
  };

 private:
  friend class Iterator;

  Dataset() = default;
  Dataset then(Stage stage) const;

  std::vector<Tensor> sources_;
  std::vector<Stage> stages_;
  /// These see the last batch padded to the full size, and the later ones see it as it is.
  std::vector<Function> maps_within_batch_;
  std::vector<Function> later_maps_;
  bool last_batch_may_be_short_ = false;
};

/// A position in a dataset, which each session keeps for itself.
class Iterator {
 public:
  /// Each run that needs the result takes one element, or throws `OutOfRangeError` at the end.
  Tensor get_next(CallSite = {}) const;
  /// For elements of several tensors: `auto [x, y] = iterator.get_next<2>();`
  template <size_t N>
  std::array<Tensor, N> get_next(CallSite = {}) const {
    std::array<Tensor, N> element;
    std::copy_n(next_of_size(N).begin(), N, element.begin());
    return element;
  }
  std::vector<Tensor> get_next_list(CallSite = {}) const;

  Operation initializer() const { return initializer_; }

 private:
  friend class Dataset;

  Iterator(Dataset dataset, const std::string& default_name);
  std::vector<Tensor> next_of_size(size_t count) const;

  Dataset dataset_;
  /// The name of its position in a checkpoint.
  std::string name_;
  /// The dataset's sources, or variables that hold their values.
  std::vector<Tensor> tables_;
  Operation initializer_;
};

}  // namespace sluice::data
