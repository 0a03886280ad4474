// Keras's HDF5 files. The root's attributes describe the model in JSON. Each layer has a group
// whose attribute `weight_names` lists its arrays, and so has the optimizer.

#include <absl/strings/ascii.h>

#include <cmath>
#include <utility>

#include "sluice/io/hdf5.h"
#include "sluice/io/reading.h"
#include "sluice/keras/config.h"
#include "sluice/keras/model.h"
#include "sluice/ops/host.h"

namespace sluice::keras {
namespace {

using detail::Model;
using errors::DataLossError;
using io::detail::Hdf5File;
using NamedArrays = std::vector<std::pair<std::string, Array>>;

constexpr const char* kRoot = "/";
constexpr const char* kModelWeights = "/model_weights";
constexpr const char* kOptimizerWeights = "/optimizer_weights";

void write_group(Hdf5File& file, const std::string& group, const NamedArrays& arrays) {
  file.add_group(group);
  std::vector<std::string> names;
  for (const auto& [name, array] : arrays) {
    file.add_array(cat(group, '/', name), array);
    names.push_back(name);
  }
  file.write_strings(group, "weight_names", names);
}

NamedArrays read_group(const Hdf5File& file, const std::string& group) {
  NamedArrays arrays;
  for (const std::string& name : file.read_strings(group, "weight_names")) {
    arrays.emplace_back(name, file.read_array(cat(group, '/', name)));
  }
  return arrays;
}

// Empty if the attribute is missing.
std::string read_text(const Hdf5File& file, const std::string& group, const std::string& name) {
  if (!file.has_attribute(group, name)) return {};
  const std::vector<std::string> texts = file.read_strings(group, name);
  return texts.empty() ? "" : texts[0];
}

void write_version(Hdf5File& file, const std::string& group) {
  file.write_string(group, "backend", "tensorflow");
  file.write_string(group, "keras_version", "2.15.0");  // The last whose own format this was.
}

void write_weights(Hdf5File& file, const std::string& group, Model& model) {
  std::vector<Array> values = model.session.run(model.weights());
  auto value = values.begin();
  file.add_group(group);
  std::vector<std::string> names;
  for (size_t i = 0; i < model.layers.size(); ++i) {
    const std::string& name = names.emplace_back(name_of(model.layers[i]));
    NamedArrays arrays;
    for (const auto& weight : model.built[i].weights)
      arrays.emplace_back(cat(name, '/', weight.name, ":0"), *value++);
    write_group(file, cat(group, '/', name), arrays);
  }
  file.write_strings(group, "layer_names", names);
  write_version(file, group);
}

// Theano's convolution is the mathematical one, whose kernel is turned by half a circle.
Array turn_kernel(const Array& kernel) {
  const int64_t taps = kernel.shape()[0] * kernel.shape()[1];
  const Array backwards = host::arange(taps - 1, -1, -1);
  return host::take(kernel.reshape({taps, -1}), backwards).reshape(kernel.shape());
}

void read_weights(const Hdf5File& file, Model& model) {
  const std::string group = file.contains(kModelWeights) ? kModelWeights : kRoot;
  require<errors::UnimplementedError>(
      !file.contains("layers") || file.has_attribute(group, "layer_names"),
      "Keras 3's .weights.h5 files aren't read; in Keras, call model.save(\"x.h5\")");
  const bool from_theano = read_text(file, group, "backend") == "theano";
  std::vector<Array> values;
  for (const std::string& layer : file.read_strings(group, "layer_names")) {
    for (const auto& [name, array] : read_group(file, cat(group, '/', layer))) {
      values.push_back(from_theano && array.rank() == 4 && array.size() > 0 ? turn_kernel(array)
                                                                            : array);
    }
  }
  model.set_weights(values);
}

// Which slot of which weight each of the optimizer's arrays is. Since version 2.11, Keras puts the
// slots of one weight together, except for RMSprop's.
std::vector<std::pair<Variable, Optimizer::Slot>> slot_order(const Model& model, bool since_2_11) {
  const Optimizer& optimizer = model.compiled->optimizer;
  const std::vector<Variable> weights = model.trainable_weights();
  const std::vector<Optimizer::Slot> slots = optimizer.slots();
  const bool by_weight = since_2_11 && optimizer.spec().class_name != "RMSprop";
  std::vector<std::pair<Variable, Optimizer::Slot>> order;
  for (size_t i = 0; i < weights.size() * slots.size(); ++i) {
    order.emplace_back(weights[by_weight ? i / slots.size() : i % weights.size()],
                       slots[by_weight ? i % slots.size() : i / weights.size()]);
  }
  return order;
}

// In Keras 3's layout: the count of steps, the learning rate, then the slots.
void write_optimizer(Hdf5File& file, Model& model) {
  const Spec& spec = model.compiled->optimizer.spec();
  const std::string prefix = absl::AsciiStrToLower(spec.class_name) + '/';
  NamedArrays arrays = {
      {prefix + "iteration", model.training->iterations},
      {prefix + "learning_rate", static_cast<float>(spec.number("learning_rate"))}};
  for (const auto& [weight, slot] : slot_order(model, true)) {
    arrays.emplace_back(cat(prefix, weight.op().name(), '_', slot.keras_name),
                        detail::get_slot(model, weight, slot));
  }
  write_group(file, kOptimizerWeights, arrays);
}

// TensorFlow's Adam keeps beta^t where Keras's keeps t.
void restore_powers(Model& model) {
  const Spec& spec = model.compiled->optimizer.spec();
  const Scope scope = model.graph.as_default();
  for (const Variable& variable : model.training->optimizer->variables()) {
    if (variable.shape().rank() > 0) continue;
    const bool is_first = variable.name().find("beta1_power") != std::string::npos;
    const auto beta = static_cast<float>(spec.number(is_first ? "beta_1" : "beta_2"));
    model.session.load(variable,
                       std::pow(beta, static_cast<double>(model.training->iterations) + 1));
  }
}

void read_optimizer(const Hdf5File& file, Model& model) {
  const NamedArrays arrays = read_group(file, kOptimizerWeights);
  // Counts and rates come first, and older versions add unused arrays at the end.
  size_t next = 0;
  while (next < arrays.size() && arrays[next].second.rank() == 0) ++next;
  const std::string count_name = next > 0 ? arrays[0].first : "";
  const auto order =
      slot_order(model, count_name.ends_with("iteration") || count_name.ends_with("iteration:0"));
  if (next == arrays.size() && !order.empty()) return;  // It hadn't taken a step.

  detail::Training& training = model.get_training();
  if (next > 0) training.iterations = arrays[0].second.item<int64_t>();
  require<DataLossError>(training.iterations >= 0 && training.iterations < INT64_MAX / 2,
                         "the count of steps is damaged");
  for (const auto& [weight, slot] : order) {
    require<DataLossError>(next < arrays.size() && arrays[next].second.shape() == weight.shape(),
                           "the optimizer's state doesn't fit the weight '", weight.op().name(),
                           "'");
    detail::set_slot(model, weight, slot, arrays[next++].second.astype(float32));
  }
  restore_powers(model);
}

}  // namespace

void Sequential::save(const std::filesystem::path& path) const {
  require(path.extension() != ".keras", "can't write ", path.string(),
          ": Sluice writes the .h5 format");
  Hdf5File file = Hdf5File::create();
  write_version(file, kRoot);
  file.write_string(kRoot, "model_config",
                    detail::write_architecture({model_->name, input().shape().slice(1), layers()}));
  write_weights(file, kModelWeights, *model_);
  if (const auto training =
          model_->compiled ? detail::write_training_config(*model_->compiled) : std::nullopt) {
    file.write_string(kRoot, "training_config", *training);
    if (model_->training) write_optimizer(file, *model_);
  }
  write_file(path, file.to_bytes());
}

void Sequential::save_weights(const std::filesystem::path& path) const {
  Hdf5File file = Hdf5File::create();
  write_weights(file, kRoot, *model_);
  write_file(path, file.to_bytes());
}

void Sequential::load_weights(const std::filesystem::path& path) {
  model_->require_built();
  io::detail::decode_file(
      path, [&](std::string_view bytes) { read_weights(Hdf5File::from_bytes(bytes), *model_); });
}

Sequential decode_model(std::string_view bytes) {
  require<errors::UnimplementedError>(
      !bytes.starts_with("PK"),
      "a zipped .keras file isn't read; in Keras, call model.save(\"x.h5\")");
  const Hdf5File file = Hdf5File::from_bytes(bytes);
  const std::string version = read_text(file, kRoot, "keras_version");
  require<errors::UnimplementedError>(!version.starts_with("0.") && !version.starts_with("1."),
                                      "it is from Keras ", version, "; files are read from 2.0 on");
  const std::string description = read_text(file, kRoot, "model_config");
  require(!description.empty(),
          "the file describes no model; if it holds only weights, build the model and call "
          "load_weights");
  const detail::Architecture architecture = detail::read_architecture(description);

  // No initializer runs, so no memory is taken for sizes that the file's arrays don't bear out.
  Sequential result({}, {.name = architecture.name});
  Model& model = *result.model_;
  model.build(architecture.input_shape);
  for (const Layer& layer : architecture.layers) model.append(layer);
  read_weights(file, model);

  const std::string training = read_text(file, kRoot, "training_config");
  if (training.empty()) return result;
  try {
    require<errors::UnimplementedError>(architecture.unsupported_in_training.empty(),
                                        architecture.unsupported_in_training);
    result.compile(detail::read_training_config(training));
    if (file.contains(kOptimizerWeights) && !model.trainable_weights().empty())
      read_optimizer(file, model);
  } catch (const errors::OpError& error) {
    model.forget_compiling(error.message());
  }
  return result;
}

Sequential load_model(const std::filesystem::path& path) {
  return io::detail::decode_file(path, decode_model);
}

}  // namespace sluice::keras
