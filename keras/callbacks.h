#pragma once

#include <concepts>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "sluice/io/summary/summary.h"

namespace sluice::keras {

class Sequential;

/// An epoch's results: "loss", each metric's name, and their twins such as "val_loss".
using Logs = std::map<std::string, double>;

namespace callbacks {

/// Derive from this to take part in `fit`. Epochs count from 0.
class Callback {
 public:
  virtual ~Callback() = default;

  virtual void on_train_begin(Sequential& /*model*/) {}
  virtual void on_epoch_begin(Sequential& /*model*/, int /*epoch*/) {}
  /// Setting `model.stop_training` makes this epoch the last.
  virtual void on_epoch_end(Sequential& /*model*/, int /*epoch*/, const Logs& /*logs*/) {}
  virtual void on_train_end(Sequential& /*model*/) {}
};

/// An item in a list of callbacks. It keeps a temporary, and refers to a named one.
class AnyCallback {
 public:
  template <std::derived_from<Callback> Kind>
  AnyCallback(Kind& named) : callback_(std::shared_ptr<void>(), &named) {}
  template <std::derived_from<Callback> Kind>
  AnyCallback(Kind&& temporary)
      : callback_(std::make_shared<Kind>(std::forward<Kind>(temporary))) {}

  Callback* operator->() const { return callback_.get(); }

 private:
  std::shared_ptr<Callback> callback_;
};

/// Follows one of the results from epoch to epoch.
class Monitor {
 public:
  /// `mode` is "min", "max", or "auto": accuracies should rise and everything else fall.
  Monitor(std::string key, const std::string& mode, double min_delta = 0);

  /// Whether the result beats the best so far by more than `min_delta`, and so becomes the best.
  bool improves(const Logs& logs);
  void reset() { best_.reset(); }

 private:
  std::string key_;
  double sign_;
  double min_delta_;
  std::optional<double> best_;
};

struct EarlyStoppingOptions {
  std::string monitor = "val_loss";
  double min_delta = 0;
  /// How many epochs without improvement end the training.
  int patience = 0;
  std::string mode = "auto";
  /// Whether the model ends with the weights of its best epoch.
  bool restore_best_weights = false;
};

class EarlyStopping : public Callback {
 public:
  explicit EarlyStopping(const EarlyStoppingOptions& options = {})
      : options_(options), monitor_(options.monitor, options.mode, options.min_delta) {}

  void on_train_begin(Sequential& model) override;
  void on_epoch_end(Sequential& model, int epoch, const Logs& logs) override;
  void on_train_end(Sequential& model) override;

  /// The epoch after which it stopped the training, if it did.
  std::optional<int> stopped_epoch;

 private:
  EarlyStoppingOptions options_;
  Monitor monitor_;
  int waited_ = 0;
  std::vector<Array> best_weights_;
};

struct ModelCheckpointOptions {
  std::string monitor = "val_loss";
  bool save_best_only = false;
  bool save_weights_only = false;
  std::string mode = "auto";
};

/// Saves the model after each epoch. The path may have fields, as in
/// `model.{epoch:02d}-{val_loss:.2f}.h5`, where epochs count from 1.
class ModelCheckpoint : public Callback {
 public:
  explicit ModelCheckpoint(std::string filepath, const ModelCheckpointOptions& options = {})
      : filepath_(std::move(filepath)),
        options_(options),
        monitor_(options.monitor, options.mode) {}

  void on_epoch_end(Sequential& model, int epoch, const Logs& logs) override;

 private:
  std::string filepath_;
  ModelCheckpointOptions options_;
  Monitor monitor_;
};

struct TensorBoardOptions {
  /// Records histograms of the weights every so many epochs; never if 0.
  int histogram_freq = 0;
  bool write_graph = true;
};

/// Records `epoch_loss` and the like in the folders `train` and `validation` of `log_dir`.
class TensorBoard : public Callback {
 public:
  explicit TensorBoard(std::filesystem::path log_dir = "logs",
                       const TensorBoardOptions& options = {})
      : log_dir_(std::move(log_dir)), options_(options) {}

  void on_train_begin(Sequential& model) override;
  void on_epoch_end(Sequential& model, int epoch, const Logs& logs) override;

 private:
  summary::FileWriter& writer(const std::string& run);

  std::filesystem::path log_dir_;
  TensorBoardOptions options_;
  std::map<std::string, std::shared_ptr<summary::FileWriter>> writers_;
};

}  // namespace callbacks
}  // namespace sluice::keras
