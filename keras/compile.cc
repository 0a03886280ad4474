// The parts of a model's graph that evaluate and train it.

#include <algorithm>
#include <utility>

#include "sluice/core/errors.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"
#include "sluice/keras/model.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/host.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"

namespace sluice::keras {
namespace detail {
namespace {

const CompileOptions& settings_of(const Model& model) {
  require<errors::FailedPreconditionError>(
      model.compiled.has_value(), "call compile before training or evaluating the model",
      model.why_not_compiled.empty() ? "" : "; the settings in its file were not used, because ",
      model.why_not_compiled);
  return *model.compiled;
}

Tensor labels_placeholder(const Model& model) {
  const Shape shape = model.output().shape();
  return settings_of(model).loss.takes_class_numbers()
             ? placeholder(int64, shape.slice(0, shape.rank() - 1), "labels")
             : placeholder(float32, shape, "labels");
}

Metric accuracy_for(const Loss& loss, const Tensor& output) {
  if (loss.takes_class_numbers()) return metrics::SparseCategoricalAccuracy();
  if (output.shape()[-1] != 1 && loss.spec().class_name != "binary_crossentropy") {
    return metrics::CategoricalAccuracy();
  }
  return metrics::BinaryAccuracy(loss.spec().is_on("from_logits") ? 0 : 0.5);
}

// The loss with the weights' penalties, then the metrics.
std::vector<Tensor> measure(const Model& model, const Tensor& labels, const Tensor& output) {
  const CompileOptions& settings = settings_of(model);
  Tensor loss = reduce_mean(settings.loss(labels, output));
  for (const BuiltLayer& layer : model.built) {
    for (const auto& weight : layer.weights) {
      const auto [l1, l2] = weight.regularizer;
      if (l1 != 0) loss += l1 * reduce_sum(abs(weight.variable));
      if (l2 != 0) loss += l2 * reduce_sum(square(weight.variable));
    }
  }
  std::vector<Tensor> results = {loss};
  for (const Metric& metric : settings.metrics) {
    const bool adapts = metric.spec().class_name == "accuracy";
    const Tensor values = (adapts ? accuracy_for(settings.loss, output) : metric)(labels, output);
    results.push_back(reduce_mean(to_float(values)));
  }
  return results;
}

void initialize_optimizer(Model& model, const std::vector<Variable>& earlier) {
  // A `train::Optimizer` may come from an earlier `compile`, or make variables that it doesn't
  // list.
  std::vector<Variable> state = model.training->optimizer->variables();
  const std::vector<Variable> all = global_variables();
  state.insert(state.end(), all.begin() + std::ssize(earlier), all.end());
  if (!state.empty()) model.session.run(variables_initializer(state));
  for (const Optimizer::Slot& slot : model.compiled->optimizer.slots()) {
    for (const Variable& weight : model.trainable_weights()) {
      set_slot(model, weight, slot, host::full(weight.shape(), slot.initial_value));
    }
  }
}

}  // namespace

const Evaluation& Model::get_evaluation() {
  if (evaluation) return *evaluation;
  const Scope scope = graph.as_default();
  const Scope names = name_scope("evaluation");
  const Tensor labels = labels_placeholder(*this);
  const std::vector<Tensor> results = measure(*this, labels, output());
  return evaluation.emplace(Evaluation{labels, {results.begin(), results.end()}});
}

Training& Model::get_training() {
  if (training) return *training;
  const Scope scope = graph.as_default();
  const std::vector<Variable> earlier = global_variables();
  training = build_training(settings_of(*this).optimizer.make());
  initialize_optimizer(*this, earlier);
  return *training;
}

Training Model::build_training(std::shared_ptr<train::Optimizer> optimizer) {
  const Scope scope = graph.as_default();
  const Scope names = name_scope("training");
  Training step{.examples = placeholder(float32, input.shape(), "examples"),
                .labels = labels_placeholder(*this),
                .rows = placeholder(int64, {None}, "rows"),
                .fetches = {},
                .optimizer = std::move(optimizer)};

  Tensor x = gather(step.examples, step.rows);
  std::vector<Operation> updates;
  for (size_t i = 0; i < built.size(); ++i) {
    const bool frozen = !built[i].weights.empty() && !is_trainable(layers[i]);
    x = built[i].call(x, !frozen, updates);
  }
  const std::vector<Tensor> results = measure(*this, gather(step.labels, step.rows), x);

  const std::vector<Variable> trainable = trainable_weights();
  require<errors::FailedPreconditionError>(!trainable.empty(),
                                           "the model has no trainable weights");
  updates.push_back(step.optimizer->minimize(results[0], {.var_list = trainable}));
  step.fetches.assign(results.begin(), results.end());
  step.fetches.emplace_back(group(updates, "step"));
  return step;
}

void set_slot(Model& model, const Variable& weight, const Optimizer::Slot& slot,
              const Array& value) {
  model.session.load(model.training->optimizer->get_slot(weight, slot.our_name),
                     (value - slot.offset) / slot.scale);
}

Array get_slot(Model& model, const Variable& weight, const Optimizer::Slot& slot) {
  return model.session.run(model.training->optimizer->get_slot(weight, slot.our_name)) *
             slot.scale +
         slot.offset;
}

}  // namespace detail

void Sequential::compile(const CompileOptions& options, CallSite /*site*/) {
  model_->forget_compiling();
  model_->compiled = options;
  try {
    std::vector<std::string> names = metrics_names();
    std::ranges::sort(names);
    const auto twice = std::ranges::adjacent_find(names);
    if (twice != names.end()) fail("two results are called '", *twice, "'");
    // A loss that doesn't suit the model should be reported here, not by `fit`.
    if (model_->is_built()) model_->get_evaluation();
  } catch (const errors::OpError&) {
    model_->forget_compiling();
    throw;
  }
}

std::shared_ptr<train::Optimizer> Sequential::training_optimizer() {
  model_->require_built();
  return model_->get_training().optimizer;
}

void Sequential::replace_optimizer(std::shared_ptr<train::Optimizer> optimizer) {
  detail::Training step = model_->build_training(std::move(optimizer));
  step.iterations = model_->training->iterations;
  model_->training = std::move(step);
}

std::vector<std::string> Sequential::metrics_names() const {
  std::vector<std::string> names = {"loss"};
  for (const Metric& metric : detail::settings_of(*model_).metrics) names.push_back(metric.name());
  return names;
}

}  // namespace sluice::keras
