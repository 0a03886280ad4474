#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/io/batches.h"
#include "sluice/keras/built_layer.h"
#include "sluice/keras/sequential.h"

// What the parts of `Sequential` share.
namespace sluice::keras::detail {

/// The loss and the metrics, on the inference graph.
struct Evaluation {
  Tensor labels;
  std::vector<Fetch> results;
};

/// The training step. It picks its batch from all the examples by itself, so that the session's
/// threads share the copying and each finds its rows in its own cache.
struct Training {
  Tensor examples;
  Tensor labels;
  Tensor rows;
  /// The loss, the metrics, and last the step.
  std::vector<Fetch> fetches;
  std::shared_ptr<train::Optimizer> optimizer;
  int64_t iterations = 0;
  /// Whether other processes that train this model have been given the same weights.
  bool is_synchronized = false;
};

struct Model {
  explicit Model(const SequentialOptions& options);

  bool is_built() const { return static_cast<bool>(input); }
  void require_built() const;
  Tensor output() const;

  /// Gives the layer a name, and builds it if the model is built. Its weights stay uninitialised.
  void append(Layer layer);
  /// Builds the layers, without initialising them, for examples of this shape.
  void build(const Shape& example_shape);
  /// Gives first values to the weights of the layers from `first` on.
  void initialize_layers(size_t first = 0);
  void forget_compiling(std::string reason = {});

  std::vector<Variable> weights() const;
  std::vector<Variable> trainable_weights() const;
  void set_weights(const std::vector<Array>& values);

  /// `x` as float32, once it is known to fit the input. Builds the model for it if need be.
  Array prepare_examples(const Array& x);
  /// How many of the examples `x` inference runs on at a time.
  static int64_t inference_batch_size(const Array& x, const PredictOptions& options);

  // Each builds its part of the graph when it is first asked for.
  const Evaluation& get_evaluation();
  Training& get_training();
  Training build_training(std::shared_ptr<train::Optimizer> optimizer);

  std::string name;
  std::optional<int64_t> seed;
  Graph graph;
  Session session;
  io::Shuffler shuffler{seed};

  std::vector<Layer> layers;
  /// One for each layer, once the model is built.
  std::vector<BuiltLayer> built;
  Tensor input;

  std::optional<CompileOptions> compiled;
  /// Why a loaded model isn't compiled though its file was.
  std::string why_not_compiled;
  std::optional<Evaluation> evaluation;
  std::optional<Training> training;
};

/// `array` under `shape` if the two differ only in a last axis of size one, as Keras allows.
Array match_last_axis(const Array& array, const Shape& shape);

/// Sets one of the optimizer's slots from Keras's `value` for it, or gives that value.
void set_slot(Model& model, const Variable& weight, const Optimizer::Slot& slot,
              const Array& value);
Array get_slot(Model& model, const Variable& weight, const Optimizer::Slot& slot);

}  // namespace sluice::keras::detail
