#include "sluice/keras/optimizers.h"

#include "sluice/core/errors.h"
#include "sluice/ops/train/optimizers.h"

namespace sluice::keras {
namespace {

Spec spec_of(const optimizers::SGDOptions& o) {
  return {"SGD",
          {{"learning_rate", o.learning_rate}, {"momentum", o.momentum}, {"nesterov", o.nesterov}}};
}

Spec spec_of(const optimizers::AdamOptions& o) {
  return {"Adam",
          {{"learning_rate", o.learning_rate},
           {"beta_1", o.beta_1},
           {"beta_2", o.beta_2},
           {"epsilon", o.epsilon}}};
}

Spec spec_of(const optimizers::RMSpropOptions& o) {
  return {"RMSprop",
          {{"learning_rate", o.learning_rate},
           {"rho", o.rho},
           {"momentum", o.momentum},
           {"epsilon", o.epsilon},
           {"centered", o.centered}}};
}

Spec spec_of(const optimizers::AdagradOptions& o) {
  return {"Adagrad",
          {{"learning_rate", o.learning_rate},
           {"initial_accumulator_value", o.initial_accumulator_value},
           {"epsilon", o.epsilon}}};
}

Spec spec_of(const optimizers::AdadeltaOptions& o) {
  return {"Adadelta", {{"learning_rate", o.learning_rate}, {"rho", o.rho}, {"epsilon", o.epsilon}}};
}

// How one of Keras's optimizers is made from one of TensorFlow 1's.
struct Recipe {
  std::shared_ptr<train::Optimizer> optimizer;
  std::vector<Optimizer::Slot> slots;
};

Recipe sgd(const Spec& s) {
  const double rate = s.number("learning_rate");
  if (s.number("momentum") == 0)
    return {std::make_shared<train::GradientDescentOptimizer>(rate), {}};
  // Keras's velocity has the rate and the sign in it.
  return {
      std::make_shared<train::MomentumOptimizer>(
          rate, s.number("momentum"), train::MomentumOptions{.use_nesterov = s.flag("nesterov")}),
      {{"momentum", "momentum", rate != 0 ? -rate : -1}}};
}

Recipe adam(const Spec& s) {
  return {std::make_shared<train::AdamOptimizer>(
              s.number("learning_rate"),
              train::AdamOptions{s.number("beta_1"), s.number("beta_2"), s.number("epsilon")}),
          {{"momentum", "m"}, {"velocity", "v"}}};
}

Recipe rmsprop(const Spec& s) {
  Recipe recipe{std::make_shared<train::RMSPropOptimizer>(
                    s.number("learning_rate"),
                    train::RMSPropOptions{s.number("rho"), s.number("momentum"),
                                          s.number("epsilon"), s.flag("centered")}),
                {{"velocity", "rms"}}};
  if (s.number("momentum") > 0) recipe.slots.push_back({"momentum", "momentum"});
  if (s.flag("centered")) recipe.slots.push_back({"average_gradient", "mg"});
  return recipe;
}

Recipe adagrad(const Spec& s) {
  // TensorFlow's formula has no epsilon, so the accumulator carries it.
  return {std::make_shared<train::AdagradOptimizer>(s.number("learning_rate")),
          {{"accumulator", "accumulator", 1, -s.number("epsilon"),
            s.number("initial_accumulator_value")}}};
}

Recipe adadelta(const Spec& s) {
  return {
      std::make_shared<train::AdadeltaOptimizer>(
          s.number("learning_rate"), train::AdadeltaOptions{s.number("rho"), s.number("epsilon")}),
      {{"accumulated_grad", "accum"}, {"accumulated_delta_var", "accum_update"}}};
}

struct Known {
  std::vector<std::string_view> names;
  Spec defaults;
  Recipe (*recipe)(const Spec&);
};

const Known& find_optimizer(const std::string& name) {
  static const std::vector<Known> table = {
      {{"sgd"}, spec_of(optimizers::SGDOptions()), sgd},
      {{"adam"}, spec_of(optimizers::AdamOptions()), adam},
      {{"rmsprop"}, spec_of(optimizers::RMSpropOptions()), rmsprop},
      {{"adagrad"}, spec_of(optimizers::AdagradOptions()), adagrad},
      {{"adadelta"}, spec_of(optimizers::AdadeltaOptions()), adadelta},
  };
  return detail::look_up(table, "optimizer", name);
}

}  // namespace

Optimizer::Optimizer(const Spec& spec)
    : spec_(find_optimizer(spec.class_name).defaults.overridden_by(spec)) {
  for (const char* feature : {"amsgrad", "clipnorm", "clipvalue", "decay", "global_clipnorm",
                              "gradient_accumulation_steps", "use_ema", "weight_decay"}) {
    require<errors::UnimplementedError>(!spec.is_on(feature), "Sluice's ", spec_.class_name,
                                        " has no ", feature);
  }
  const double rate = spec_.number("learning_rate");
  require(rate >= 0, "the learning rate can't be ", rate);
}

std::shared_ptr<train::Optimizer> Optimizer::make() const {
  return given_ ? given_ : find_optimizer(spec_.class_name).recipe(spec_).optimizer;
}

std::vector<Optimizer::Slot> Optimizer::slots() const {
  return given_ ? std::vector<Slot>() : find_optimizer(spec_.class_name).recipe(spec_).slots;
}

namespace optimizers {

Optimizer SGD(const SGDOptions& options) { return Optimizer(spec_of(options)); }
Optimizer Adam(const AdamOptions& options) { return Optimizer(spec_of(options)); }
Optimizer RMSprop(const RMSpropOptions& options) { return Optimizer(spec_of(options)); }
Optimizer Adagrad(const AdagradOptions& options) { return Optimizer(spec_of(options)); }
Optimizer Adadelta(const AdadeltaOptions& options) { return Optimizer(spec_of(options)); }

}  // namespace optimizers
}  // namespace sluice::keras
