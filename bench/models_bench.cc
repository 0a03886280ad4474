// The models of workloads.py, built through the C++ API: the time of a step, and what the first
// run of a new batch size costs on top of it. `--data_dir` names the folder of the MNIST files.

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <benchmark/benchmark.h>
#include <sluice/sluice.h>

#include <chrono>
#include <functional>
#include <iostream>
#include <numeric>

ABSL_FLAG(std::string, data_dir, "", "The folder of the MNIST files; by default a cache");

namespace {

namespace tf = sluice;
using tf::Tensor;

tf::Variable weights(double stddev, const std::vector<int64_t>& shape) {
  const int64_t seed = std::reduce(shape.begin(), shape.end());
  return tf::Variable(tf::truncated_normal(shape, {.stddev = stddev, .seed = seed}));
}

int64_t width(const Tensor& x) { return x.shape()[x.shape().rank() - 1]; }

Tensor dense(const Tensor& x, int64_t units, double stddev = 0.05) {
  const auto w = weights(stddev, {width(x), units});
  return tf::matmul(x, w) + tf::Variable(tf::zeros({units}));
}

Tensor conv(const Tensor& x, int64_t channels, int64_t size, int64_t stride) {
  const auto w = weights(0.1, {size, size, width(x), channels});
  return tf::nn::conv2d(x, w, {1, stride, stride, 1}, "SAME");
}

Tensor add_bias(const Tensor& x) {
  return x + tf::Variable(tf::constant(0.1, {.shape = {width(x)}}));
}

Tensor two_convolutions(const Tensor& x, int64_t size, int64_t first, int64_t second) {
  Tensor h = tf::reshape(x, {-1, 28, 28, 1});
  for (const int64_t channels : {first, second}) {
    h = tf::nn::relu(add_bias(conv(h, channels, size, 1)));
    h = tf::nn::max_pool(h, {1, 2, 2, 1}, {1, 2, 2, 1}, "SAME");
  }
  return tf::reshape(h, {-1, 7 * 7 * second});
}

Tensor mlp(const Tensor& x) { return dense(tf::nn::relu(dense(x, 256)), 10); }

Tensor deep_cnn(const Tensor& x, const Tensor& keep_prob = {}) {
  Tensor h = tf::nn::relu(dense(two_convolutions(x, 5, 32, 64), 1024, 0.1));
  if (keep_prob) h = tf::nn::dropout(h, {.rate = 1 - keep_prob, .seed = 1});
  return dense(h, 10, 0.1);
}

Tensor autoencoder(Tensor h) {
  for (const int64_t units : {256, 128, 256, 784}) h = tf::sigmoid(dense(h, units));
  return h;
}

Tensor lstm(const Tensor& x) {
  const auto w = weights(0.05, {28 + 128, 4 * 128});
  const tf::Variable b(tf::zeros({4 * 128}));
  Tensor output = tf::zeros({tf::shape(x)[0], 128});
  Tensor cell = output;
  for (const Tensor& row : tf::unstack(tf::reshape(x, {-1, 28, 28}), 28, 1)) {
    const Tensor all_gates = tf::nn::bias_add(tf::matmul(tf::concat({row, output}, 1), w), b);
    const std::vector<Tensor> gates = tf::split(all_gates, 4, 1);
    cell = cell * tf::sigmoid(gates[2] + 1) + tf::sigmoid(gates[0]) * tf::tanh(gates[1]);
    output = tf::tanh(cell) * tf::sigmoid(gates[3]);
  }
  return dense(output, 10);
}

Tensor normalized_conv(const Tensor& x, int64_t channels, int64_t stride = 1) {
  const Tensor h = conv(x, channels, 3, stride);
  const tf::Variable scale(tf::ones({channels}));
  const tf::Variable offset(tf::zeros({channels}));
  return tf::nn::fused_batch_norm(h, scale, offset).y;
}

Tensor resnet(const Tensor& x) {
  Tensor h = tf::nn::relu(normalized_conv(x, 16));
  for (const auto& [channels, stride] : {std::pair{16, 1}, {32, 2}, {64, 2}}) {
    const Tensor shortcut = stride == 1 ? h : add_bias(conv(h, channels, 1, stride));
    h = tf::nn::relu(normalized_conv(h, channels, stride));
    h = tf::nn::relu(shortcut + normalized_conv(h, channels));
  }
  return dense(tf::reduce_mean(h, {1, 2}), 10);
}

const tf::input_data::DataSet& mnist() {
  static const tf::input_data::DataSet train =
      tf::input_data::read_data_sets(absl::GetFlag(FLAGS_data_dir),
                                     {.one_hot = true, .validation_size = 0})
          .train;
  return train;
}

/// The placeholders that a model asks for, and their values.
class Inputs {
 public:
  Tensor images() { return add(mnist().images); }

  Tensor noise() {
    constexpr int64_t kExamples = 256;
    return add(tf::Session().run(tf::random_normal({kExamples, 32, 32, 3}, {.seed = 1})));
  }

  Tensor scalar(float value) {
    return values_.emplace_back(tf::placeholder(tf::float32, {}), value).first;
  }

  Tensor cross_entropy(const Tensor& logits) {
    const Tensor labels = tf::stop_gradient(add(mnist().labels));
    return tf::reduce_mean(
        tf::nn::softmax_cross_entropy_with_logits_v2({.labels = labels, .logits = logits}));
  }

  tf::FeedDict feeds(int64_t batch) const {
    tf::FeedDict feeds;
    for (const auto& [placeholder, value] : values_) {
      feeds.push_back({placeholder, value.rank() == 0 ? value : value.slice(0, batch)});
    }
    return feeds;
  }

 private:
  Tensor add(const tf::Array& examples) {
    std::vector<int64_t> shape(examples.shape().begin(), examples.shape().end());
    shape[0] = tf::None;
    return values_.emplace_back(tf::placeholder(tf::float32, tf::Shape(shape)), examples).first;
  }

  std::vector<std::pair<Tensor, tf::Array>> values_;
};

struct Workload {
  std::string name;
  int64_t batch;
  std::function<tf::Fetch(Inputs&)> build;
};

std::vector<Workload> workloads() {
  using tf::train::AdamOptimizer;
  const auto predict_deep = [](Inputs& in) { return tf::nn::softmax(deep_cnn(in.images())); };
  return {
      {"softmax_train", 100,
       [](Inputs& in) {
         const Tensor loss = in.cross_entropy(dense(in.images(), 10));
         return tf::train::GradientDescentOptimizer(0.01).minimize(loss);
       }},
      {"mlp_train", 128,
       [](Inputs& in) { return AdamOptimizer(1e-3).minimize(in.cross_entropy(mlp(in.images()))); }},
      {"small_cnn_train", 64,
       [](Inputs& in) {
         const Tensor logits = dense(two_convolutions(in.images(), 4, 4, 8), 10);
         return AdamOptimizer(5e-3).minimize(in.cross_entropy(logits));
       }},
      {"deep_cnn_train", 50,
       [](Inputs& in) {
         const Tensor x = in.images();
         return AdamOptimizer(1e-4).minimize(in.cross_entropy(deep_cnn(x, in.scalar(0.5))));
       }},
      {"mlp_infer_1", 1, [](Inputs& in) { return tf::nn::softmax(mlp(in.images())); }},
      {"deep_cnn_infer_1", 1, predict_deep},
      {"deep_cnn_infer_10000", 10000, predict_deep},
      {"autoencoder_train", 256,
       [](Inputs& in) {
         const Tensor x = in.images();
         const Tensor loss = tf::reduce_mean(tf::square(x - autoencoder(x)));
         return tf::train::RMSPropOptimizer(1e-3).minimize(loss);
       }},
      {"lstm_train", 128,
       [](Inputs& in) {
         return AdamOptimizer(1e-3).minimize(in.cross_entropy(lstm(in.images())));
       }},
      {"resnet_train", 64,
       [](Inputs& in) {
         const Tensor loss = in.cross_entropy(resnet(in.noise()));
         return tf::train::MomentumOptimizer(0.01, 0.9).minimize(loss);
       }},
  };
}

/// A workload in a graph and a session of its own, after its first step.
class Model {
 public:
  explicit Model(const Workload& workload) : target_(workload.build(inputs_)) {
    session_.run(tf::global_variables_initializer());
    run(feeds(workload.batch));
  }

  tf::FeedDict feeds(int64_t batch) const { return inputs_.feeds(batch); }
  void run(const tf::FeedDict& feeds) { session_.run(target_, feeds); }

  double seconds_to_run(const tf::FeedDict& feeds) {
    const auto start = std::chrono::steady_clock::now();
    run(feeds);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  tf::Graph graph_;
  tf::Scope default_graph_ = graph_.as_default();
  Inputs inputs_;
  tf::Fetch target_;
  tf::Session session_;
};

void step(benchmark::State& state, const Workload& workload) {
  Model model(workload);
  const tf::FeedDict feeds = model.feeds(workload.batch);
  for ([[maybe_unused]] auto _ : state) model.run(feeds);
}

// The first run of each size, less the second.
void new_batch_size(benchmark::State& state, const Workload& workload) {
  Model model(workload);
  int64_t batch = workload.batch;
  for ([[maybe_unused]] auto _ : state) {
    const tf::FeedDict feeds = model.feeds(++batch);
    const double first = model.seconds_to_run(feeds);
    state.SetIterationTime(first - model.seconds_to_run(feeds));
  }
}

void register_benchmarks() {
  for (const Workload& workload : workloads()) {
    benchmark::RegisterBenchmark(("step/" + workload.name).c_str(), step, workload)
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }
  for (const Workload& workload : workloads()) {
    // The difference between two long runs would be mostly noise.
    if (workload.batch > 1000) continue;
    benchmark::RegisterBenchmark(("new_batch_size/" + workload.name).c_str(), new_batch_size,
                                 workload)
        ->UseManualTime()
        ->Iterations(16)
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  try {
    register_benchmarks();
    benchmark::RunSpecifiedBenchmarks();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
