#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/keras/callbacks.h"
#include "sluice/keras/layers.h"
#include "sluice/keras/losses.h"
#include "sluice/keras/optimizers.h"
#include "sluice/session/session.h"

namespace sluice::keras {

namespace detail {
struct Model;
}

struct SequentialOptions {
  std::string name = "sequential";
  /// Makes the first weights, dropout and shuffling repeatable. By default it follows from
  /// `set_random_seed`, if that has been called.
  std::optional<int64_t> seed{};
  ConfigProto config{};
};

struct CompileOptions {
  Optimizer optimizer = "rmsprop";
  Loss loss;
  std::vector<Metric> metrics{};
};

struct FitOptions {
  int64_t batch_size = 32;
  /// The epoch to stop at, which is their number unless `initial_epoch` is set.
  int epochs = 1;
  /// 0 prints nothing and 2 a line for each epoch. 1 adds a progress bar, on a terminal.
  int verbose = 1;
  std::vector<callbacks::AnyCallback> callbacks{};
  /// Holds out this share of the examples, from the end and before any shuffling.
  double validation_split = 0;
  /// Examples and their labels. They take the place of `validation_split`.
  std::pair<Array, Array> validation_data{};
  bool shuffle = true;
  int initial_epoch = 0;
};

struct History {
  std::vector<int> epoch;
  /// For each key of `Logs`, its value in each epoch.
  std::map<std::string, std::vector<double>> history;
};

struct PredictOptions {
  /// By default as many examples as run fastest. It doesn't change the result.
  std::optional<int64_t> batch_size{};
};

/// A stack of layers, with a graph and a session of its own. It computes in float32, and converts
/// examples of any other dtype.
class Sequential {
 public:
  explicit Sequential(const std::vector<Layer>& layers = {}, const SequentialOptions& options = {});
  Sequential(Sequential&&) noexcept;
  Sequential& operator=(Sequential&&) noexcept;
  ~Sequential();

  /// After each of these three, the model needs compiling. The other layers keep their weights.
  void add(const Layer& layer, CallSite = {});
  void pop();
  void set_trainable(const std::string& layer_name, bool trainable);
  /// Makes the weights for inputs of this shape, batch axis included, if no layer gave one.
  void build(const Shape& input_shape);

  /// Prints each layer with its output's shape and its number of parameters.
  void summary() const;
  void summary(std::ostream& out) const;
  int64_t count_params() const;

  /// Chooses how to train. The weights stay, and the optimizer starts afresh.
  void compile(const CompileOptions& options, CallSite = {});
  /// Wraps the optimizer of a compiled or loaded model, which keeps its state and is still saved:
  /// `model.wrap_optimizer<mpi::DistributedOptimizer>()`. It lasts until the next `compile`.
  template <std::derived_from<train::Optimizer> Wrapper, class... Options>
  void wrap_optimizer(const Options&... options) {
    replace_optimizer(std::make_shared<Wrapper>(training_optimizer(), options...));
  }
  /// "loss", then the metrics' names.
  std::vector<std::string> metrics_names() const;

  History fit(const Array& x, const Array& y, const FitOptions& options = {});
  /// Takes one step, and gives the loss and the metrics from before it.
  std::vector<double> train_on_batch(const Array& x, const Array& y);
  /// The loss, then the metrics.
  std::vector<double> evaluate(const Array& x, const Array& y, const PredictOptions& options = {});

  /// Once the model is built, several threads may predict at once.
  Array predict(const Array& x, const PredictOptions& options = {});
  /// The same as `predict`.
  Array predict_proba(const Array& x, const PredictOptions& options = {});
  /// As int64: the largest output's index, or whether a single output exceeds 0.5.
  Array predict_classes(const Array& x, const PredictOptions& options = {});

  /// Writes Keras's HDF5 format, atomically, with the optimizer's state.
  void save(const std::filesystem::path& path) const;
  void save_weights(const std::filesystem::path& path) const;
  /// Takes the weights, layer by layer, of a file that `save` or `save_weights` wrote. All or
  /// nothing.
  void load_weights(const std::filesystem::path& path);

  const std::vector<Layer>& layers() const;
  /// Layer by layer, trainable or not.
  std::vector<Variable> weights() const;
  std::vector<Array> get_weights() const;
  /// All or nothing.
  void set_weights(const std::vector<Array>& values);

  /// For using the model through the graph API. The output is that of inference.
  Tensor input() const;
  Tensor output() const;
  Session& session() const;

  /// A callback sets this to end `fit`.
  bool stop_training = false;

 private:
  friend Sequential decode_model(std::string_view bytes);

  std::shared_ptr<train::Optimizer> training_optimizer();
  void replace_optimizer(std::shared_ptr<train::Optimizer> optimizer);

  std::unique_ptr<detail::Model> model_;
};

/// Reads an `.h5` file from Sluice, or from Keras 2.0 or later. If Sluice lacks part of how the
/// model was trained, it can still predict, and says what is missing if it is asked to train.
Sequential load_model(const std::filesystem::path& path);
Sequential decode_model(std::string_view bytes);

namespace models {

using keras::load_model;
using keras::Sequential;

}  // namespace models

namespace backend {

/// Starts a new default graph. Models have graphs of their own, which die with them.
inline void clear_session() { reset_default_graph(); }

}  // namespace backend
}  // namespace sluice::keras
