#include "sluice/keras/callbacks.h"

#include <absl/strings/str_format.h>

#include <cmath>

#include "sluice/core/errors.h"
#include "sluice/keras/sequential.h"

namespace sluice::keras::callbacks {
namespace {

double result_named(const Logs& logs, const std::string& key) {
  if (logs.contains(key)) return logs.at(key);
  std::string known;
  for (const auto& entry : logs) known += (known.empty() ? "" : ", ") + entry.first;
  fail<errors::NotFoundError>("a callback needs '", key, "', but this training has only ", known,
                              key.starts_with("val_") ? "; is there validation data?" : "");
}

// `field` is what stands in braces, such as `val_loss:.2f`. Python's formats of numbers are
// printf's.
std::string format_field(const std::string& field, int epoch, const Logs& logs) {
  const size_t colon = field.find(':');
  const std::string key = field.substr(0, colon);
  const std::string format = colon == std::string::npos ? "%g" : "%" + field.substr(colon + 1);
  std::string text;
  const bool understood = key == "epoch"
                              ? absl::FormatUntyped(&text, absl::UntypedFormatSpec(format),
                                                    {absl::FormatArg(epoch + 1)})
                              : absl::FormatUntyped(&text, absl::UntypedFormatSpec(format),
                                                    {absl::FormatArg(result_named(logs, key))});
  require(understood, "can't fill in {", field, "} in a checkpoint's path");
  return text;
}

std::string fill_in(std::string path, int epoch, const Logs& logs) {
  for (size_t open = path.find('{'); open != std::string::npos; open = path.find('{', open)) {
    const size_t close = path.find('}', open);
    if (close == std::string::npos) break;
    const std::string text = format_field(path.substr(open + 1, close - open - 1), epoch, logs);
    path.replace(open, close - open + 1, text);
    open += text.size();
  }
  return path;
}

}  // namespace

Monitor::Monitor(std::string key, const std::string& mode, double min_delta)
    : key_(std::move(key)), min_delta_(std::abs(min_delta)) {
  require(mode == "auto" || mode == "min" || mode == "max", "the mode is auto, min or max, not '",
          mode, "'");
  sign_ = mode == "max" || (mode == "auto" && key_.find("acc") != std::string::npos) ? 1 : -1;
}

bool Monitor::improves(const Logs& logs) {
  const double score = sign_ * result_named(logs, key_);
  const bool improved = score - min_delta_ > best_.value_or(-INFINITY);
  if (improved) best_ = score;
  return improved;
}

void EarlyStopping::on_train_begin(Sequential& /*model*/) {
  monitor_.reset();
  waited_ = 0;
  best_weights_.clear();
  stopped_epoch.reset();
}

void EarlyStopping::on_epoch_end(Sequential& model, int epoch, const Logs& logs) {
  if (monitor_.improves(logs)) {
    waited_ = 0;
    if (options_.restore_best_weights) best_weights_ = model.get_weights();
  } else if (++waited_ >= options_.patience) {
    model.stop_training = true;
    stopped_epoch = epoch;
  }
}

void EarlyStopping::on_train_end(Sequential& model) {
  if (!best_weights_.empty()) model.set_weights(best_weights_);
}

void ModelCheckpoint::on_epoch_end(Sequential& model, int epoch, const Logs& logs) {
  if (options_.save_best_only && !monitor_.improves(logs)) return;
  const std::string path = fill_in(filepath_, epoch, logs);
  if (options_.save_weights_only) {
    model.save_weights(path);
  } else {
    model.save(path);
  }
}

summary::FileWriter& TensorBoard::writer(const std::string& run) {
  auto& writer = writers_[run];
  if (!writer) writer = std::make_shared<summary::FileWriter>(log_dir_ / run);
  return *writer;
}

void TensorBoard::on_train_begin(Sequential& model) {
  if (options_.write_graph && writers_.empty()) writer("train").add_graph(model.session().graph());
}

void TensorBoard::on_epoch_end(Sequential& model, int epoch, const Logs& logs) {
  for (const auto& [key, value] : logs) {
    const bool validates = key.starts_with("val_");
    writer(validates ? "validation" : "train")
        .add_scalar("epoch_" + key.substr(validates ? 4 : 0), value, epoch);
  }
  if (options_.histogram_freq <= 0 || epoch % options_.histogram_freq != 0) return;
  for (const Variable& weight : model.weights()) {
    writer("train").add_histogram(weight.op().name(), model.session().run(weight), epoch);
  }
}

}  // namespace sluice::keras::callbacks
