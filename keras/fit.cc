// The loops that train and evaluate a model.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sluice/core/errors.h"
#include "sluice/core/memory.h"
#include "sluice/keras/model.h"
#include "sluice/keras/progress.h"
#include "sluice/session/replicated.h"

namespace sluice::keras {
namespace {

using detail::Model;

struct Examples {
  int64_t count() const { return x.has_value() ? x.shape()[0] : 0; }
  Examples slice(int64_t first, int64_t last) const {
    return {x.slice(first, last), y.slice(first, last)};
  }

  Array x;
  Array y;
};

// The means of the loss and the metrics over batches of different sizes.
class RunningMeans {
 public:
  explicit RunningMeans(size_t count) : sums_(count) {}

  void add(const std::vector<Array>& batch_means, int64_t batch_size) {
    const auto weight = static_cast<double>(batch_size);
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += weight * *batch_means[i].data<float>();
    weight_ += weight;
  }

  std::vector<double> means() const {
    std::vector<double> means = sums_;
    for (double& mean : means) mean /= weight_;
    return means;
  }

 private:
  std::vector<double> sums_;
  double weight_ = 0;
};

std::string advice_on_labels(const Model& model, const Array& y) {
  const Shape outputs = model.output().shape();
  if (model.compiled->loss.takes_class_numbers()) {
    return y.shape().is_compatible_with(outputs)
               ? "; for one-hot labels, use categorical_crossentropy"
               : "";
  }
  return y.size() == y.shape()[0]
             ? "; for class numbers, call to_categorical or use sparse_categorical_crossentropy"
             : "";
}

// Checks all of the data, so that a mistake in it shows before the first step.
Examples prepare(Model& model, const Array& x, const Array& y) {
  const Array examples = model.prepare_examples(x);
  const Tensor wanted = model.get_evaluation().labels;
  require(y.rank() > 0 && y.shape()[0] == x.shape()[0], "x has the shape ", x.shape(), " and y ",
          y.shape(), ", but both should have one row for each example");
  require(x.shape()[0] > 0, "there are no examples");
  Array labels = detail::match_last_axis(y, wanted.shape());
  if (!labels.shape().is_compatible_with(wanted.shape())) {
    fail("the loss takes y of shape ", wanted.shape(), ", not ", y.shape(),
         advice_on_labels(model, y));
  }
  if (wanted.dtype() == float32) return {examples, labels.astype(float32)};

  labels = labels.convert(int64);
  const int64_t classes = model.output().shape()[-1];
  for (const int64_t label : labels.span<int64_t>()) {
    require(label >= 0 && (label < classes || classes == None), "the label ", label,
            " is outside [0, ", classes, ")");
  }
  return {examples, labels};
}

std::vector<double> measure(Model& model, const Examples& data,
                            const PredictOptions& options = {}) {
  const detail::Evaluation& evaluation = model.get_evaluation();
  const int64_t batch_size = std::min(Model::inference_batch_size(data.x, options), data.count());
  RunningMeans results(evaluation.results.size());
  for (int64_t row = 0; row < data.count(); row += batch_size) {
    const Examples batch = data.slice(row, row + batch_size);
    results.add(model.session.run(evaluation.results,
                                  {{model.input, batch.x}, {evaluation.labels, batch.y}}),
                batch.count());
  }
  return results.means();
}

// Null unless other processes train the same model.
const Replicated* replicas_of(Model& model) {
  return dynamic_cast<const Replicated*>(model.get_training().optimizer.get());
}

// Takes one step on each run of `batch_size` rows of `order`.
std::vector<double> take_steps(Model& model, const Examples& data,
                               const std::vector<int64_t>& order, int64_t batch_size,
                               detail::EpochReport* report = nullptr) {
  detail::Training& training = model.get_training();
  if (const Replicated* replicas = replicas_of(model); replicas && !training.is_synchronized) {
    replicas->synchronize(model.session);
    training.is_synchronized = true;
  }
  FeedDict feeds = {{training.examples, data.x}, {training.labels, data.y}, {training.rows, {}}};
  std::vector<Array> fetched(training.fetches.size());
  RunningMeans results(fetched.size() - 1);
  for (int64_t first = 0, step = 1; first < std::ssize(order); first += batch_size, ++step) {
    const int64_t size = std::min(batch_size, std::ssize(order) - first);
    feeds.back().value = Array::wrap(&order[first], {size});
    model.session.run_into(training.fetches, feeds, fetched);
    ++training.iterations;
    results.add(fetched, size);
    if (report != nullptr && report->wants_update()) report->update(step, results.means());
  }
  return results.means();
}

std::vector<int64_t> rows_in_order(const Examples& data) {
  std::vector<int64_t> rows(data.count());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// The examples to train on, and those to validate on, if any.
std::pair<Examples, Examples> split(Model& model, const Examples& all, const FitOptions& options) {
  const auto& [x, y] = options.validation_data;
  if (x.has_value() || y.has_value()) return {all, prepare(model, x, y)};
  const double share = options.validation_split;
  require(share >= 0 && share < 1, "validation_split should be in [0, 1), not ", share);
  if (share == 0) return {all, {}};
  const auto kept =
      static_cast<int64_t>(std::floor(static_cast<double>(all.count()) * (1 - share)));
  require(kept > 0 && kept < all.count(), all.count(),
          " examples are too few for a validation_split of ", share);
  return {all.slice(0, kept), all.slice(kept, all.count())};
}

}  // namespace

History Sequential::fit(const Array& x, const Array& y, const FitOptions& options) {
  require(options.batch_size > 0, "the batch size must be positive, not ", options.batch_size);
  std::vector<std::string> names = metrics_names();
  const auto [data, validation] = split(*model_, prepare(*model_, x, y), options);
  if (validation.count() > 0) {
    for (const std::string& name : metrics_names()) names.push_back("val_" + name);
  }
  const int64_t batch_size = std::min(options.batch_size, data.count());
  const Replicated* replicas = replicas_of(*model_);
  const int verbose = replicas == nullptr || replicas->is_chief() ? options.verbose : 0;
  // One process may have loaded weights since the last step.
  model_->get_training().is_synchronized = false;

  History history;
  stop_training = false;
  for (const auto& callback : options.callbacks) callback->on_train_begin(*this);
  for (int epoch = options.initial_epoch; epoch < options.epochs && !stop_training; ++epoch) {
    for (const auto& callback : options.callbacks) callback->on_epoch_begin(*this, epoch);
    detail::EpochReport report(verbose, epoch, options.epochs, ceil_div(data.count(), batch_size),
                               names);
    std::vector<int64_t> order = rows_in_order(data);
    if (options.shuffle) model_->shuffler.shuffle(order);
    std::vector<double> results = take_steps(*model_, data, order, batch_size, &report);
    if (validation.count() > 0)
      std::ranges::copy(measure(*model_, validation), std::back_inserter(results));
    // Callbacks then see the same results in every process, and so stop at the same epoch.
    if (replicas != nullptr) results = replicas->average(results);
    report.finish(results);

    Logs logs;
    history.epoch.push_back(epoch);
    for (size_t i = 0; i < names.size(); ++i) {
      logs[names[i]] = results[i];
      history.history[names[i]].push_back(results[i]);
    }
    for (const auto& callback : options.callbacks) callback->on_epoch_end(*this, epoch, logs);
  }
  for (const auto& callback : options.callbacks) callback->on_train_end(*this);
  return history;
}

std::vector<double> Sequential::train_on_batch(const Array& x, const Array& y) {
  const Examples batch = prepare(*model_, x, y);
  return take_steps(*model_, batch, rows_in_order(batch), batch.count());
}

std::vector<double> Sequential::evaluate(const Array& x, const Array& y,
                                         const PredictOptions& options) {
  return measure(*model_, prepare(*model_, x, y), options);
}

}  // namespace sluice::keras
