#include "sluice/keras/config.h"

#include <absl/strings/ascii.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "sluice/core/errors.h"

namespace sluice::keras::detail {
namespace {

using errors::DataLossError;
using errors::UnimplementedError;
using layers::Size2D;
using Json = nlohmann::json;

// Gives the parsed text to `read`. Any complaint of the JSON library becomes one of our errors.
template <class Read>
auto read_json(const std::string& text, const char* what, const Read& read) {
  constexpr int kDeepest = 64;  // Copying and printing JSON recurse.
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    require<DataLossError>(depth <= kDeepest, "the ", what, " is nested too deeply");
    return true;
  };
  try {
    return read(Json::parse(text, limit_depth));
  } catch (const Json::exception& error) {
    fail<DataLossError>("the ", what, " is damaged: ", error.what());
  }
}

std::string print(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

// Null if the key is missing.
const Json& field(const Json& object, const char* key) {
  static const Json none;
  return object.contains(key) ? object[key] : none;
}

// Values in both directions.

Json write(const Spec& spec) {
  Json config = Json::object();
  for (const auto& entry : spec.config) {
    const auto set = [&]<class T>(const T& value) {
      config[entry.first] = nullptr;
      if constexpr (!std::is_same_v<T, std::monostate>) config[entry.first] = value;
    };
    std::visit(set, entry.second);
  }
  return {{"class_name", spec.class_name}, {"config", config}};
}

Spec read_spec(const Json& json) {
  if (json.is_string()) return {json.get<std::string>()};
  Spec spec{json.at("class_name").get<std::string>()};
  const Json& config = field(json, "config");
  if (config.is_string()) return {config.get<std::string>()};  // Keras 3's form for a function.
  // Keras 2.11 to 2.15 wrote "Custom>Adam".
  if (spec.class_name.starts_with("Custom>")) spec.class_name.erase(0, 7);
  for (const auto& item : config.items()) {
    const Json& value = item.value();
    Spec::Value& setting = spec.config[item.key() == "lr" ? "learning_rate" : item.key()];
    if (value.is_boolean()) setting = value.get<bool>();
    if (value.is_number_integer()) setting = value.get<int64_t>();
    if (value.is_number_float()) setting = value.get<double>();
    if (value.is_string()) setting = value.get<std::string>();
    if (value.is_structured()) setting = print(value);
  }
  return spec;
}

template <class Plain>
Json write(const Plain& value) {
  return value;
}

template <class Plain>
void read(const Json& json, Plain& value) {
  value = json.get<Plain>();
}

void read(const Json& json, int64_t& value) {
  const Json& number = json.is_array() && json.size() == 1 ? json[0] : json;  // An axis.
  require<UnimplementedError>(number.is_number_integer(), "expected a whole number, not ",
                              print(json));
  value = number.get<int64_t>();
}

Json write(const Size2D& size) { return {size.height, size.width}; }

void read(const Json& json, Size2D& size) {
  read(json.is_array() ? json.at(0) : json, size.height);
  read(json.is_array() ? json.at(1) : json, size.width);
}

Json write(const Shape& shape) {
  Json sizes = shape.has_rank() ? Json::array() : Json();
  for (const int64_t size : shape) sizes.push_back(size == None ? Json() : Json(size));
  return sizes;
}

void read(const Json& json, Shape& shape) {
  std::vector<int64_t> sizes;
  for (const Json& size : json.contains("items") ? json["items"] : json) {
    sizes.push_back(None);
    if (!size.is_null()) read(size, sizes.back());
  }
  shape = sizes;
}

Json write(const ActivationFunction& activation) {
  require<UnimplementedError>(!activation.name().empty(),
                              "an activation function of your own can't be saved");
  return activation.name();
}

void read(const Json& json, ActivationFunction& activation) {
  activation = read_spec(json).class_name;
  // A layer can stand in for a function, as in `activation=LeakyReLU(0.1)`, with settings that the
  // function of the same name doesn't have.
  const double slope = activation.name() == "leaky_relu" ? 0.2 : activation.name() == "elu" ? 1 : 0;
  const std::pair<const char*, double> of_function[] = {{"alpha", slope},
                                                        {"negative_slope", slope},
                                                        {"threshold", 0},
                                                        {"max_value", INFINITY},
                                                        {"axis", -1}};
  for (const auto& [key, value] : of_function) {
    const Json& given = field(field(json, "config"), key);
    if (given.is_null()) continue;
    require<UnimplementedError>(given.is_number() && std::abs(given.get<double>() - value) < 1e-7,
                                "Sluice doesn't support the activation ", activation.name(),
                                " with ", key, " = ", print(given));
  }
}

Json write(const Initializer& initializer) { return write(initializer.spec()); }

void read(const Json& json, Initializer& initializer) {
  try {
    // An orthogonal one would draw a matrix of whatever size the file claims, while building.
    const Spec spec = read_spec(json);
    if (!spec.config.contains("gain")) initializer = Initializer(spec);
  } catch (const errors::OpError&) {  // NOLINT(bugprone-empty-catch)
    // The file has the weights, so an initializer that we lack does no harm.
  }
}

Json write(const Regularizer& penalty) {
  if (penalty.l1 == 0 && penalty.l2 == 0) return nullptr;
  return write(Spec{"L1L2", {{"l1", penalty.l1}, {"l2", penalty.l2}}});
}

void read(const Json& json, Regularizer& penalty) {
  const Spec spec = Spec{"L1L2", {{"l1", 0.0}, {"l2", 0.0}}}.overridden_by(read_spec(json));
  penalty = {spec.number("l1"), spec.number("l2")};
}

template <class T>
Json write(const std::optional<T>& value) {
  return value ? write(*value) : Json();
}

template <class T>
void read(const Json& json, std::optional<T>& value) {
  read(json, value.emplace(0));
}

// Each layer's settings, listed once for reading and writing: `visit(key, member)`.

template <class Options, class Visit>
void kernel_settings(Options& o, const Visit& visit) {
  visit("activation", o.activation);
  visit("use_bias", o.use_bias);
  visit("kernel_initializer", o.kernel_initializer);
  visit("bias_initializer", o.bias_initializer);
  visit("kernel_regularizer", o.kernel_regularizer);
  visit("bias_regularizer", o.bias_regularizer);
  visit("trainable", o.trainable);
}

void settings(layers::Dense& layer, const auto& visit) {
  visit("units", layer.units);
  kernel_settings(layer.options, visit);
}

void settings(layers::Conv2D& layer, const auto& visit) {
  visit("filters", layer.filters);
  visit("kernel_size", layer.kernel_size);
  visit("strides", layer.options.strides);
  visit("padding", layer.options.padding);
  visit("dilation_rate", layer.options.dilation_rate);
  kernel_settings(layer.options, visit);
}

void settings(layers::Pooling2D& layer, const auto& visit) {
  visit("pool_size", layer.pool_size);
  visit("strides", layer.options.strides);
  visit("padding", layer.options.padding);
}

void settings(layers::GlobalAveragePooling2D& layer, const auto& visit) {
  visit("keepdims", layer.options.keepdims);
}

void settings(layers::Flatten& /*layer*/, const auto& /*visit*/) {}

void settings(layers::Reshape& layer, const auto& visit) {
  visit("target_shape", layer.target_shape);
}

void settings(layers::Activation& layer, const auto& visit) {
  visit("activation", layer.activation);
}

void settings(layers::Dropout& layer, const auto& visit) {
  visit("rate", layer.rate);
  visit("noise_shape", layer.options.noise_shape);
  visit("seed", layer.options.seed);
}

void settings(layers::BatchNormalization& layer, const auto& visit) {
  auto& o = layer.options;
  visit("axis", o.axis);
  visit("momentum", o.momentum);
  visit("epsilon", o.epsilon);
  visit("center", o.center);
  visit("scale", o.scale);
  visit("beta_initializer", o.beta_initializer);
  visit("gamma_initializer", o.gamma_initializer);
  visit("beta_regularizer", o.beta_regularizer);
  visit("gamma_regularizer", o.gamma_regularizer);
  visit("trainable", o.trainable);
}

void visit_settings(Layer& layer, const auto& visit) {
  std::visit([&](auto& kind) { visit("name", kind.options.name), settings(kind, visit); }, layer);
}

Json write_layer(Layer layer) {
  Json config;
  visit_settings(layer, [&](const char* key, const auto& value) { config[key] = write(value); });
  // Keras wants -1 here, and before version 2.6 it knew no keepdims.
  if (config.contains("target_shape"))
    config["target_shape"] = std::get<layers::Reshape>(layer).target_shape.as_list();
  if (field(config, "keepdims") == false) config.erase("keepdims");
  return {{"class_name", class_name_of(layer)}, {"config", config}};
}

Layer blank_layer(const std::string& class_name) {
  struct Known {
    std::vector<std::string_view> names;
    Layer layer;
  };
  const auto known = []<class Kind>(const Kind& kind) { return Known{{Kind::kClassName}, kind}; };
  static const std::vector<Known> table = {known(layers::Dense(0)),
                                           known(layers::Conv2D(0, 0)),
                                           known(layers::MaxPooling2D()),
                                           known(layers::AveragePooling2D()),
                                           known(layers::GlobalAveragePooling2D()),
                                           known(layers::Flatten()),
                                           known(layers::Reshape(Shape::unknown())),
                                           known(layers::Activation("linear")),
                                           known(layers::Dropout(-1)),
                                           known(layers::BatchNormalization())};
  return look_up(table, "layer", class_name).layer;
}

Layer read_layer(const Json& json, std::string& unsupported_in_training) {
  const Json& config = json.at("config");
  const std::string label = cat("layer ", print(field(config, "name")), ": ");
  try {
    Layer layer = blank_layer(json.at("class_name").get<std::string>());
    visit_settings(layer, [&](const char* key, auto& value) {
      if (!field(config, key).is_null()) read(config[key], value);
    });
    for (const auto& item : config.items()) {
      const std::string& key = item.key();
      const Json& value = item.value();
      if (value.is_null() || value == false) continue;
      const std::string lack = cat("Sluice doesn't support ", key, " = ", print(value));
      require<UnimplementedError>(!(key == "data_format" && value != "channels_last") &&
                                      !(key == "groups" && value != 1) &&
                                      key != "quantization_config" && key != "lora_rank",
                                  lack);
      const bool is_other_penalty =
          key.ends_with("_regularizer") &&
          (key == "activity_regularizer" || !read_spec(value).class_name.starts_with("L"));
      if (is_other_penalty || key.ends_with("_constraint") || key == "renorm")
        unsupported_in_training = label + lack;
    }
    return layer;
  } catch (errors::OpError& error) {
    error.add_context(label);
    throw;
  }
}

// A model from the functional API is sequential if each layer takes the one before it.
void require_chain(const Json& config) {
  const auto mentions = [](const Json& links, const Json& layer) {
    return print(links).find(print(layer.at("config").at("name"))) != std::string::npos;
  };
  const Json& stack = config.at("layers");
  const Json& outputs = config.at("output_layers");
  bool is_chain = (outputs.size() == 1 || outputs.at(0).is_string()) &&
                  mentions(outputs, stack.at(stack.size() - 1));
  for (size_t i = 1; i < stack.size(); ++i) {
    const Json& calls = stack.at(i).at("inbound_nodes");
    is_chain = is_chain && calls.size() == 1 && mentions(calls, stack.at(i - 1)) &&
               print(calls).find("\"training\":true") == std::string::npos;
  }
  require<UnimplementedError>(
      is_chain, "the model is not a plain stack of layers, which is all that Sequential holds");
}

Architecture read_model(const Json& json) {
  const auto kind = json.at("class_name").get<std::string>();
  const bool is_functional = kind == "Functional" || kind == "Model";
  require<UnimplementedError>(kind == "Sequential" || is_functional,
                              "Sluice has no model of the class '", kind, "'");
  const Json& config = json.at("config");
  const Json& stack =
      config.is_array() ? config : config.at("layers");  // A list until Keras 2.2.3.

  Architecture result{
      .name = config.contains("name") ? config["name"].get<std::string>() : "sequential",
      .layers = {}};
  for (const Json& layer : stack) {
    if (layer.at("class_name") == "InputLayer") continue;
    result.layers.push_back(read_layer(layer, result.unsupported_in_training));
  }
  if (is_functional) require_chain(config);

  const Json& first = stack.at(0).at("config");
  for (const Json* shape : {&field(config, "build_input_shape"), &field(first, "batch_input_shape"),
                            &field(first, "batch_shape")}) {
    if (!shape->is_null()) read(*shape, result.input_shape);
  }
  require<DataLossError>(result.input_shape.rank() > 0,
                         "the file doesn't give the shape of the model's input");
  result.input_shape.erase(0);
  return result;
}

// With its defaults, a loss or metric is written as a name, which every version of Keras reads.
Json write_measure(const Measure& measure) {
  Spec spec = measure.spec();
  if (measure.name() == "acc") return measure.name();
  // Keras 3 can't load a short name such as "mae", but a class can carry it.
  const bool has_short_name =
      spec.class_name.starts_with("mean_") && measure.name() != spec.class_name;
  if (!has_short_name && spec.config == Measure(spec.class_name).spec().config)
    return spec.class_name;
  spec.config["name"] = measure.name();
  for (size_t i = 0; i < spec.class_name.size(); ++i) {
    if (i == 0 || spec.class_name[i - 1] == '_')
      spec.class_name[i] = absl::ascii_toupper(spec.class_name[i]);
  }
  std::erase(spec.class_name, '_');
  return write(spec);
}

// A model with one output may still have its loss or metrics in a list with one item for each.
const Json& only_output(const Json& json) {
  return json.is_array() && json.size() == 1 ? json[0] : json;
}

Measure read_measure(const Json& json) {
  Spec spec = read_spec(json);
  require<UnimplementedError>(!spec.is_on("reduction") || spec.text("reduction") == "auto" ||
                                  spec.text("reduction") == "sum_over_batch_size",
                              "Sluice averages every loss over the batch");
  require<UnimplementedError>(field(field(json, "config"), "ignore_class").is_null(),
                              "Sluice has no ignore_class");
  const std::string name = spec.is_on("name") ? spec.text("name") : spec.class_name;
  if (spec.is_on("fn")) spec.class_name = spec.text("fn");
  return Measure(spec, name);
}

CompileOptions read_training(const Json& json) {
  CompileOptions options{.optimizer = Optimizer(read_spec(json.at("optimizer_config"))),
                         .loss = read_measure(only_output(json.at("loss")))};
  const Json& metrics = field(json, "metrics");
  for (const Json& metric : only_output(metrics).is_array() ? only_output(metrics) : metrics) {
    options.metrics.push_back(read_measure(metric));
  }
  return options;
}

}  // namespace

std::string write_architecture(const Architecture& architecture) {
  const Json input = {
      {"batch_input_shape", write(Shape{None}.concatenate(architecture.input_shape))},
      {"dtype", "float32"},
      {"name", architecture.name + "_input"}};
  Json stack = Json::array({{{"class_name", "InputLayer"}, {"config", input}}});
  for (const Layer& layer : architecture.layers) stack.push_back(write_layer(layer));
  return print(
      {{"class_name", "Sequential"}, {"config", {{"name", architecture.name}, {"layers", stack}}}});
}

Architecture read_architecture(const std::string& json) {
  return read_json(json, "model's description", read_model);
}

std::optional<std::string> write_training_config(const CompileOptions& options) {
  if (options.optimizer.spec().class_name.empty() || options.loss.spec().class_name.empty())
    return {};
  Json metrics = Json::array();
  for (const Metric& metric : options.metrics) {
    if (!metric.spec().class_name.empty()) metrics.push_back(write_measure(metric));
  }
  return print({{"optimizer_config", write(options.optimizer.spec())},
                {"loss", write_measure(options.loss)},
                {"metrics", metrics},
                {"weighted_metrics", nullptr},
                {"loss_weights", nullptr},
                {"sample_weight_mode", nullptr}});
}

CompileOptions read_training_config(const std::string& json) {
  return read_json(json, "training's description", read_training);
}

}  // namespace sluice::keras::detail
