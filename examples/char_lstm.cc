// A two-layer LSTM that learns, character by character, to write sentences of a small grammar.
// Its state goes on from one batch to the next in training, and from letter to letter in writing.

#include <absl/flags/flag.h>
#include <sluice/sluice.h>

#include <cstdio>
#include <random>
#include <set>
#include <sstream>

#include "support/example.h"

namespace tf = sluice;
namespace rnn = tf::nn::rnn_cell;

ABSL_FLAG(int, seed, 1, "Seeds the text, the weights and the sampling");
ABSL_FLAG(int, steps, 600, "Training steps");

constexpr int64_t batch_size = 32;
constexpr int64_t time_steps = 40;
constexpr int64_t alphabet = 128;  // ASCII.

// The verb agrees with the subject, and the pronoun too, many letters later.
static std::vector<std::string> all_sentences() {
  std::vector<std::string> sentences;
  for (const std::string animal : {"otter", "heron", "beaver", "frog"}) {
    for (const std::string verb : {"open", "guard", "mend"}) {
      for (const std::string thing : {"gate", "weir", "old lock"}) {
        sentences.push_back(tf::cat("one ", animal, " ", verb, "s its ", thing, "."));
        sentences.push_back(tf::cat("two ", animal, "s ", verb, " their ", thing, "."));
      }
    }
  }
  return sentences;
}

// A long text, cut into one row for each example of a batch.
static tf::Array make_text(const std::vector<std::string>& sentences, int64_t columns, int seed) {
  std::mt19937 random(seed);
  std::string text;
  while (std::ssize(text) < batch_size * columns) {
    text += sentences[random() % sentences.size()] + '\n';
  }
  return {std::vector<int>(text.begin(), text.begin() + batch_size * columns), {batch_size, -1}};
}

static void train_and_write() {
  const int steps = absl::GetFlag(FLAGS_steps);
  tf::set_random_seed(absl::GetFlag(FLAGS_seed));
  const auto sentences = all_sentences();
  const auto text = make_text(sentences, steps * time_steps + 1, absl::GetFlag(FLAGS_seed));

  auto x = tf::placeholder(tf::int32, {tf::None, tf::None});
  auto y = tf::placeholder(tf::int32, {tf::None, tf::None});
  auto keep_prob = tf::placeholder_with_default(1.0, {});
  auto layer = [&] {
    return rnn::DropoutWrapper(rnn::BasicLSTMCell(64), {.output_keep_prob = keep_prob});
  };
  rnn::MultiRNNCell cell({layer(), layer()});
  auto initial_state = cell.zero_state(tf::shape(x)[0]);
  tf::Variable embedding(tf::random_normal({alphabet, 16}), {.name = "embedding"});
  auto letters = tf::nn::embedding_lookup(embedding, x);
  auto [outputs, final_state] =
      tf::nn::dynamic_rnn(cell, letters, {.initial_state = initial_state});
  auto logits = tf::layers::dense(outputs, alphabet);
  auto loss = tf::losses::sparse_softmax_cross_entropy(y, logits);
  auto next_letter = tf::multinomial(logits[{tf::all, -1}], 1);

  auto global_step = tf::train::get_or_create_global_step();
  auto rate = tf::train::exponential_decay(0.01, global_step, steps, 0.2);
  auto variables = tf::trainable_variables();
  auto [gradients, norm] = tf::clip_by_global_norm(tf::gradients(loss, variables), 5);
  tf::train::GradsAndVars clipped;
  for (size_t i = 0; i < variables.size(); ++i) clipped.emplace_back(gradients[i], variables[i]);
  auto train = tf::train::AdamOptimizer(rate, {.beta2 = 0.99})
                   .apply_gradients(clipped, {.global_step = global_step});

  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  auto window = [&](int64_t at) {
    return tf::host::slice(text, {tf::all, tf::Slice{at, at + time_steps}});
  };
  tf::Array state = sess.run(initial_state, {{x, window(0)}});
  const example::Progress progress(steps);
  for (int step = 1; step <= steps; ++step) {
    const int64_t at = (step - 1) * time_steps;
    auto [_, cost, next_state] =
        sess.run({train, loss, final_state},
                 {{x, window(at)}, {y, window(at + 1)}, {keep_prob, 0.9}, {initial_state, state}});
    state = next_state;
    if (step % 100 == 0) progress.report(step, "loss", cost.item<float>());
  }

  // The network has seen little of the zero state, so it first reads two sentences.
  const std::string prompt = sentences[0] + '\n' + sentences[1];
  state = sess.run(final_state,
                   {{x, tf::Array(std::vector<int>(prompt.begin(), prompt.end()), {1, -1})}});
  tf::Array letter = {{int{'\n'}}};
  std::stringstream written;
  for (int i = 0; i < 5000; ++i) {
    auto [drawn, next_state] =
        sess.run({next_letter, final_state}, {{x, letter}, {initial_state, state}});
    letter = drawn;
    state = next_state;
    written << static_cast<char>(letter.item<int>());
  }

  const std::set grammatical(sentences.begin(), sentences.end());
  int total = 0;
  int right = 0;
  for (std::string line; std::getline(written, line) && !written.eof(); ++total) {
    if (total < 5) std::printf("  %s\n", line.c_str());
    right += grammatical.contains(line) ? 1 : 0;
  }
  std::printf("%d of %d written sentences are grammatical\n", right, total);
}

int main(int argc, char** argv) {
  return example::main(argc, argv, "Trains an LSTM to write sentences.", train_and_write);
}
