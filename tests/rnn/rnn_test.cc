#include "sluice/ops/rnn/rnn.h"

#include <cmath>

#include "sluice/graph/collections.h"
#include "sluice/graph/gradients.h"
#include "sluice/ops/activations.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/host.h"
#include "sluice/ops/layers/layers.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace tf::testing;
using namespace tf::nn::rnn_cell;
using Names = std::vector<std::string>;

namespace {

Names variable_names() {
  Names names;
  for (const tf::Variable& variable : tf::global_variables()) names.push_back(variable.op().name());
  return names;
}

tf::Initializer seeded_values() {
  return [](const tf::Shape& shape, tf::DType dtype) {
    return tf::constant(random_array(dtype, shape, static_cast<int>(shape.num_elements())));
  };
}

MultiRNNCell mixed_stack() {
  return MultiRNNCell({LSTMCell(4, {.use_peepholes = true, .num_proj = 3}),
                       ResidualWrapper(GRUCell(3)), BasicRNNCell(2)});
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

TEST_CASE("Cells name their variables as TensorFlow 1.14 does") {
  const auto x = tf::placeholder(tf::float32, {tf::None, 4, 3});
  SECTION("in a stack") {
    const DropoutWrapper dropped(BasicLSTMCell(5), {.input_keep_prob = 0.5});
    const MultiRNNCell stack({dropped, GRUCell(4), BasicRNNCell(2)});
    tf::nn::dynamic_rnn(stack, x);
    const std::string cell = "rnn/multi_rnn_cell/cell_";
    CHECK(variable_names() ==
          Names{cell + "0/basic_lstm_cell/kernel", cell + "0/basic_lstm_cell/bias",
                cell + "1/gru_cell/gates/kernel", cell + "1/gru_cell/gates/bias",
                cell + "1/gru_cell/candidate/kernel", cell + "1/gru_cell/candidate/bias",
                cell + "2/basic_rnn_cell/kernel", cell + "2/basic_rnn_cell/bias"});
    CHECK(stack.weights() == tf::global_variables());
    CHECK(dropped.weights().at(0).shape() == tf::Shape{8, 20});
  }
  SECTION("with peepholes and a projection") {
    tf::contrib::rnn::static_rnn(LSTMCell(5, {.use_peepholes = true, .num_proj = 2}),
                                 tf::unstack(x, {.axis = 1}), {.scope = "s"});
    CHECK(variable_names() == Names{"s/lstm_cell/kernel", "s/lstm_cell/bias",
                                    "s/lstm_cell/w_f_diag", "s/lstm_cell/w_i_diag",
                                    "s/lstm_cell/w_o_diag", "s/lstm_cell/projection/kernel"});
  }
  SECTION("in both directions") {
    tf::nn::bidirectional_dynamic_rnn(BasicRNNCell(2), LSTMCell(2, {.name = "n"}), x);
    CHECK(variable_names() == Names{"bidirectional_rnn/fw/basic_rnn_cell/kernel",
                                    "bidirectional_rnn/fw/basic_rnn_cell/bias",
                                    "bidirectional_rnn/bw/n/kernel",
                                    "bidirectional_rnn/bw/n/bias"});
  }
  SECTION("when called directly, and with Adam's slots") {
    const BasicRNNCell first(2);
    const BasicRNNCell second(2);
    const auto hidden = first(x[{tf::all, 0}], first.zero_state(1)).output;
    second(hidden, hidden);
    tf::train::AdamOptimizer().minimize(hidden);
    CHECK(variable_names() == Names{"basic_rnn_cell/kernel", "basic_rnn_cell/bias",
                                    "basic_rnn_cell_1/kernel", "basic_rnn_cell_1/bias",
                                    "beta1_power", "beta2_power", "basic_rnn_cell/kernel/Adam",
                                    "basic_rnn_cell/kernel/Adam_1", "basic_rnn_cell/bias/Adam",
                                    "basic_rnn_cell/bias/Adam_1"});
  }
}

TEST_CASE("Each cell follows its formula") {
  const auto scope = tf::variable_scope("", {.initializer = tf::constant_initializer(0.5)});
  const double x = 0.8;
  const double c = 0.6;
  const double h = -0.3;
  const double sum = 0.5 * (x + h);
  const auto matrix = [](double value) { return tf::constant(tf::Array{{value}}); };
  const State lstm_state = LSTMStateTuple(matrix(c), matrix(h));

  check_close(BasicRNNCell(1)(matrix(x), matrix(h)).output, {{std::tanh(sum)}});
  check_close(BasicRNNCell(1, {.activation = tf::nn::relu})(matrix(x), matrix(h)).output, {{sum}});

  const double gate = logistic(sum + 1);
  check_close(GRUCell(1)(matrix(x), matrix(h)).state,
              {{gate * h + (1 - gate) * std::tanh(0.5 * (x + gate * h))}});

  const double memory = c * logistic(sum + 2) + logistic(sum) * std::tanh(sum);
  check_close(BasicLSTMCell(1, {.forget_bias = 2})(matrix(x), lstm_state).state,
              {{memory, std::tanh(memory) * logistic(sum)}});

  const double peeped = c * logistic(sum + 1 + c / 2) + logistic(sum + c / 2) * std::tanh(sum);
  check_close(LSTMCell(1, {.use_peepholes = true, .num_proj = 1})(matrix(x), lstm_state).state,
              {{peeped, 0.5 * std::tanh(peeped) * logistic(sum + peeped / 2)}});
  check_close(
      LSTMCell(1, {.cell_clip = 0.25, .num_proj = 1, .proj_clip = 0.01})(matrix(x), lstm_state)
          .state,
      {{0.25, 0.01}});
}

TEST_CASE("A loop and an unrolled RNN agree, in values and in gradients") {
  const bool has_lengths = GENERATE(false, true);
  const bool time_major = GENERATE(false, true);
  const auto scope = tf::variable_scope("", {.initializer = seeded_values()});
  const auto x = tf::placeholder(tf::float32, {tf::None, tf::None, 2});
  const auto lengths = tf::placeholder(tf::int64, {tf::None});
  const tf::Input given = has_lengths ? tf::Input(lengths) : tf::Input();
  const MultiRNNCell cell = mixed_stack();

  auto looped = tf::nn::dynamic_rnn(cell, time_major ? tf::transpose(x, {1, 0, 2}) : x,
                                    {.sequence_length = given, .time_major = time_major});
  if (time_major) looped.outputs = tf::transpose(looped.outputs, {1, 0, 2});
  const auto unrolled = tf::nn::static_rnn(cell, tf::unstack(x, 5, 1), {.sequence_length = given});
  CHECK(looped.outputs.shape() == tf::Shape{tf::None, tf::None, 2});

  const auto results = [&](const tf::Tensor& outputs, const State& state) {
    std::vector<tf::Tensor> sources{x};
    for (const tf::Variable& weight : cell.weights()) sources.push_back(weight);
    auto all = tf::gradients({tf::square(outputs), state[0].c()}, sources);
    all.insert(all.end(), {outputs, state});
    return all;
  };
  const auto actual = results(looped.outputs, looped.state);
  const auto expected = results(tf::stack(unrolled.outputs, 1), unrolled.state);

  const tf::FeedDict feeds{{x, random_array(tf::float32, {3, 5, 2})}, {lengths, {4, 0, 2}}};
  tf::Session sess;
  tf::Session plain(tf::ConfigProto{.rewrites = false});
  for (tf::Session* each : {&sess, &plain}) each->run(tf::global_variables_initializer());
  const auto values = sess.run(actual, feeds);
  const auto references = plain.run(expected, feeds);
  for (size_t i = 0; i < values.size(); ++i) check_close(values[i], references[i], 1e-4);
}

TEST_CASE("A batch that is large enough to be sliced gets the same gradients") {
  tf::set_random_seed(1);
  const auto ids = tf::placeholder(tf::int32, {tf::None, tf::None});
  const tf::Variable table(tf::random_normal({20, 16}));
  const MultiRNNCell cell({BasicLSTMCell(64), GRUCell(64)});
  const auto outputs = tf::nn::dynamic_rnn(cell, tf::gather(table, ids)).outputs;
  const tf::Tensor read = GENERATE(false, true) ? outputs : outputs[{tf::all, -1}];
  const auto gradients = tf::gradients(tf::square(read), tf::trainable_variables());
  const tf::FeedDict feeds{{ids, random_array(tf::float32, {70, 6}, 0, 0, 20).astype(tf::int32)}};
  tf::Session sess(tf::ConfigProto{.intra_op_parallelism_threads = 2});
  tf::Session plain(tf::ConfigProto{.rewrites = false});
  for (tf::Session* each : {&sess, &plain}) each->run(tf::global_variables_initializer());
  const auto values = sess.run(gradients, feeds);
  const auto references = plain.run(gradients, feeds);
  for (size_t i = 0; i < values.size(); ++i) check_close(values[i], references[i], 1e-4);
}

TEST_CASE("dynamic_rnn's gradient matches finite differences") {
  const auto scope = tf::variable_scope("", {.initializer = seeded_values()});
  const MultiRNNCell cell = mixed_stack();
  check_gradient(
      [&](const std::vector<tf::Tensor>& points) {
        points[0].set_shape({tf::None, tf::None, 2});
        const auto [outputs, state] = tf::nn::dynamic_rnn(
            cell, points[0], {.sequence_length = {3, 1}, .initial_state = points[1]});
        return tf::concat({outputs[{tf::all, -1}], state}, 1);
      },
      {random_array(tf::float64, {2, 3, 2}), random_array(tf::float64, {2, 12}, 1)});
}

TEST_CASE("Sequence lengths end each example, in either direction") {
  // Each output is the sum of the inputs so far.
  const auto scope = tf::variable_scope("", {.initializer = tf::ones_initializer()});
  const BasicRNNCell adder(1, {.activation = tf::identity});
  const auto x = tf::expand_dims(tf::constant({{1., 2., 3., 4.}, {5., 6., 7., 8.}}), -1);
  const auto [outputs, state] =
      tf::nn::bidirectional_dynamic_rnn(adder, adder, x, {.sequence_length = {3, 1}});
  check_close(tf::squeeze(outputs[0]), {{1, 3, 6, 0}, {5, 0, 0, 0}});
  check_close(tf::squeeze(outputs[1]), {{6, 5, 3, 0}, {5, 0, 0, 0}});
  check_close(state, {{6, 6}, {5, 5}});
  check_close(tf::squeeze(tf::nn::bidirectional_dynamic_rnn(adder, adder, x).outputs[1]),
              {{10, 9, 7, 4}, {26, 21, 15, 8}});
}

TEST_CASE("A state that is fed back continues the sequence") {
  const auto x = tf::placeholder(tf::float32, {tf::None, tf::None, 2});
  const MultiRNNCell cell({BasicLSTMCell(3), BasicLSTMCell(4)});
  const State initial = cell.zero_state(tf::shape(x)[0]);
  const auto [outputs, last] = tf::nn::dynamic_rnn(cell, x, {.initial_state = initial});
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const tf::Array whole = random_array(tf::float32, {2, 6, 2});
  const tf::Array start = tf::host::slice(whole, {tf::all, tf::Slice{0, 4}});
  const tf::Array rest = tf::host::slice(whole, {tf::all, tf::Slice{4}});
  const tf::Array expected = sess.run(outputs[{tf::all, -1}], {{x, whole}});

  const tf::Array state = sess.run(last, {{x, start}});
  CHECK(state.shape() == tf::Shape{2, 14});
  check_close(sess.run(last[-1].h(), {{x, rest}, {initial, state}}), expected);

  tf::FeedDict by_parts{{x, rest}};
  const auto parts = sess.run(last.flatten(), {{x, start}});
  for (size_t i = 0; i < parts.size(); ++i) by_parts.push_back({initial.flatten()[i], parts[i]});
  check_close(sess.run(last[1].h(), by_parts), expected);

  // Feeding a final state cuts off the RNN that made it, as a decoder needs.
  check_close(sess.run(last[0].c(), {{last, state}}), parts[0]);
}

TEST_CASE("DropoutWrapper draws a mask for each step, and spares an LSTM's memory") {
  const auto x = tf::ones({8, 2, 3});
  const auto keep = tf::placeholder(tf::float32);
  const BasicLSTMCell lstm(16);
  const DropoutWrapper cell(lstm, {.output_keep_prob = keep, .state_keep_prob = keep, .seed = 1});
  const auto plain = tf::nn::dynamic_rnn(lstm, x);
  const auto looped = tf::nn::dynamic_rnn(cell, x);
  const auto unrolled = tf::stack(tf::nn::static_rnn(cell, tf::unstack(x, 2, 1)).outputs, 1);
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const auto zeros_in = [&](const tf::Tensor& tensor) {
    return tf::host::mean(sess.run(tensor, {{keep, 0.5}}) == 0).item<double>();
  };
  for (const tf::Tensor& outputs : {looped.outputs, unrolled}) {
    check_close(sess.run(outputs, {{keep, 1}}), sess.run(plain.outputs));
    CHECK(std::abs(zeros_in(outputs) - 0.5) < 0.12);
    CHECK(std::abs(zeros_in(outputs[{tf::all, 0}] * outputs[{tf::all, 1}]) - 0.75) < 0.12);
  }
  CHECK(zeros_in(looped.state.c()) == 0);
  CHECK(zeros_in(looped.state.h()) > 0.3);
}

TEST_CASE("A cell of one's own may use layers, which every step shares") {
  struct Cell : RNNCell {
    Cell() : RNNCell("mine") {}
    StateSize state_size() const override { return 2; }
    int64_t output_size() const override { return 2; }
    CellOutput call(const tf::Tensor& inputs, const State& state) const override {
      const auto next = state + tf::layers::dense(inputs, 2, {.use_bias = false});
      return {next, next};
    }
  };
  const auto scope = tf::variable_scope("", {.initializer = tf::ones_initializer()});
  const Cell cell;
  check_close(tf::nn::dynamic_rnn(cell, tf::ones({1, 3, 2})).state, {{6, 6}});
  check_close(tf::nn::static_rnn(cell, {tf::ones({1, 2}), tf::ones({1, 2})}).state, {{4, 4}});
  CHECK(variable_names() == Names{"rnn/mine/dense/kernel"});
}

TEST_CASE("Reading only the last output leaves no copy of all outputs in the plan") {
  const auto x = tf::placeholder(tf::float32, {tf::None, tf::None, 3});
  const auto outputs = tf::nn::dynamic_rnn(BasicLSTMCell(7), x).outputs;
  const auto train = tf::train::GradientDescentOptimizer(0.1).minimize(outputs[{tf::all, -1}]);
  tf::Session sess(tf::ConfigProto{.intra_op_parallelism_threads = 1});
  sess.run(tf::global_variables_initializer());
  const auto kernels = sess.profile({train}, {{x, random_array(tf::float32, {2, 5, 3})}});
  REQUIRE(!kernels.empty());
  for (const tf::KernelTime& kernel : kernels) {
    INFO(kernel.op << ' ' << kernel.signature);
    for (const char* shape : {"[2,5,7]", "[5,2,7]", "[5,2,3]"}) {
      CHECK(kernel.signature.find(shape) == std::string::npos);
    }
  }
}

TEST_CASE("Mistakes in building an RNN are named") {
  const auto x = tf::placeholder(tf::float32, {4, 5, 3});
  const BasicLSTMCell cell(2);
  const auto run = [&](const tf::nn::DynamicRnnOptions& options) {
    return [&, options] { tf::nn::dynamic_rnn(cell, x, options); };
  };
  check_error([] { GRUCell(0); }, {"positive", "0"});
  check_error([] { MultiRNNCell(std::vector<AnyCell>()); }, {"at least one"});
  check_error([&] { tf::nn::dynamic_rnn(cell, x[0]); }, {"time", "[5,3]"});
  check_error([&] { tf::nn::dynamic_rnn(cell, tf::placeholder(tf::float32, {4, 5, tf::None})); },
              {"basic_lstm_cell", "features", "[4,?]"});
  check_error(run({.sequence_length = {1, 2}}), {"sequence_length", "[4]", "[2]"});
  check_error(run({.initial_state = tf::zeros({4, 2})}), {"[4,2]", "[?,4]"});
  check_error(run({.initial_state = cell.zero_state(3)}), {"state", "[4,2]", "[3,2]"});
  check_error([&] { GRUCell(2)(x[0], cell.zero_state(5)); }, {"tuple of 2", "a tensor"});
  check_error([] { GRUCell(2).zero_state(1).c(); }, {"LSTM"});

  run({})();
  check_error([&] { tf::nn::dynamic_rnn(BasicLSTMCell(2), x); }, {"already exists", "reuse"});
}
