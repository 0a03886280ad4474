// One Adam step of an LSTM that reads 128 images row by row, as a loop and unrolled.
// more_workloads.py has the loop for TensorFlow.

#include <benchmark/benchmark.h>
#include <sluice/sluice.h>

namespace {

namespace tf = sluice;
using tf::nn::rnn_cell::RNNCell;

constexpr int64_t kBatch = 128;
constexpr int64_t kSide = 28;
constexpr int64_t kUnits = 128;
constexpr int64_t kClasses = 10;

tf::Tensor looped(const RNNCell& cell, const tf::Tensor& images) {
  return tf::nn::dynamic_rnn(cell, images).outputs[{tf::all, -1}];
}

tf::Tensor unrolled(const RNNCell& cell, const tf::Tensor& images) {
  return tf::nn::static_rnn(cell, tf::unstack(images, {.axis = 1})).outputs.back();
}

void lstm_train(benchmark::State& state,
                tf::Tensor (*last_output)(const RNNCell&, const tf::Tensor&)) {
  tf::reset_default_graph();
  tf::set_random_seed(1);
  const auto x = tf::placeholder(tf::float32, {tf::None, kSide, kSide});
  const auto y = tf::placeholder(tf::float32, {tf::None, kClasses});
  const auto hidden = last_output(tf::nn::rnn_cell::BasicLSTMCell(kUnits), x);
  const auto loss = tf::losses::softmax_cross_entropy(y, tf::layers::dense(hidden, kClasses));
  const auto train = tf::train::AdamOptimizer().minimize(loss);

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  const tf::FeedDict feeds{{x, sess.run(tf::random_uniform({kBatch, kSide, kSide}))},
                           {y, tf::host::one_hot(tf::host::arange(kBatch) % kClasses, kClasses)}};
  sess.run(train, feeds);  // Makes the plan.
  for ([[maybe_unused]] auto _ : state) sess.run(train, feeds);
}
BENCHMARK_CAPTURE(lstm_train, dynamic_rnn, looped)->Unit(benchmark::kMicrosecond)->UseRealTime();
BENCHMARK_CAPTURE(lstm_train, static_rnn, unrolled)->Unit(benchmark::kMicrosecond)->UseRealTime();

}  // namespace

BENCHMARK_MAIN();
