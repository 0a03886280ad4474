// Limits, failed allocations and refused runs, as docs/reliability.md promises them.

#include <sys/inotify.h>
#include <unistd.h>

#include <thread>

#include "sluice/core/files.h"
#include "sluice/graph/build.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/graph/kernel.h"
#include "sluice/graph/limits.h"
#include "sluice/graph/op_def.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/control_flow.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/ops/train/scatter.h"
#include "sluice/session/saving/meta_graph.h"
#include "sluice/session/session.h"
#include "support/memory_cap.h"
#include "support/testing.h"

using namespace tf::testing;
using tf::None;

namespace {

constexpr int64_t kCap = 256 << 20;

void import(const std::string& bytes) {
  tf::GraphDef graph_def;
  graph_def.ParseFromString(bytes);
  tf::import_graph_def(graph_def, {.name = ""});
}

// Copies a float scalar, after `trouble`.
tf::Tensor troubled(const std::string& op, const tf::Tensor& x, void (*trouble)()) {
  if (tf::find_op(op) == nullptr) {
    const tf::Kernel kernel{[trouble](const tf::KernelArgs& args) {
      trouble();
      *args.out<float>() = *args.in<float>(0);
    }};
    tf::register_op({.name = op,
                     .inputs = {{"x"}},
                     .infer = tf::infer_like_input,
                     .bind = [kernel](const tf::Binding&) { return tf::Kernel(kernel); }});
  }
  return tf::apply_op(op, {x});
}

std::vector<tf::Array> all_variables(tf::Session& sess) { return sess.run(tf::global_variables()); }

}  // namespace

TEST_CASE("What is past a limit is refused, with the limit") {
  const MemoryCap cap(kCap);
  SECTION("rank") {
    const auto x = tf::placeholder(tf::float32, std::vector<int64_t>(tf::kMaxRank, 1));
    check_error([&] { tf::expand_dims(x, 0); }, {"rank 13", "12"});
  }
  SECTION("bytes") {
    check_error([] { evaluate(tf::zeros({1 << 20, 1 << 20})); }, {"zeros", "1 TiB"});
    check_error([] { evaluate(tf::zeros({1 << 30, 1 << 30, 1 << 30})); }, {"too large"});
  }
  SECTION("outputs") {
    const auto x = tf::placeholder(tf::float32, {1 << 30});
    check_error([&] { tf::unstack(x); }, {"65536"});
  }
  SECTION("names") {
    const std::string name(tf::kMaxNameBytes, 'n');
    CHECK(tf::no_op(name).name() == name);
    check_error([&] { tf::no_op(name + "n"); }, {"4097", "4096"});
    check_error([&] { import("node { op: 'NoOp' name: 'n" + name + "' }"); }, {"4096"});
  }
  SECTION("nested messages") {
    std::string text = "node { name: 'n' ";
    for (int i = 0; i < 100'000; ++i) text += "attr { value { func { ";
    check_error([&] { import(text); }, {"100"});
  }
  SECTION("nested loops") {
    tf::Tensor x = tf::constant(1);
    const auto enter = [&] { x = tf::apply_op("Enter", {x}, {{"frame_name", "f"}}); };
    for (int i = 0; i < tf::kMaxNestedLoops; ++i) enter();
    check_error(enter, {"nested at most 32"});
  }
  SECTION("nested branches") {
    const auto flag = tf::placeholder(tf::bool_, {});
    tf::Tensor x = tf::constant(1);
    const auto branch = [&] { x = tf::add_op("Switch", {x, flag}).output(1); };
    for (int i = 0; i < tf::kMaxNestedBranches; ++i) branch();
    check_close(evaluate(x, {{flag, true}}), 1);
    check_error(branch, {"nested at most 512"});
  }
}

TEST_CASE("So are too many nodes, and too many stages", "[.][long]") {
  const MemoryCap cap(4 * kCap);
  std::string empty_nodes;
  for (size_t i = 0; i <= tf::kMaxNodes; ++i) empty_nodes += "\n\x03\x12\x01X";
  check_error([&] { import(empty_nodes); }, {"2000001 nodes", "2000000"});

  const auto x = tf::placeholder(tf::int32, {None});
  std::vector<tf::Tensor> chain = {x};
  while (chain.size() < 1002) chain.push_back(tf::unique(chain.back()).values);
  check_close(evaluate(chain[1000], {{x, {3, 3, 4}}}), {3, 4});
  check_error([&] { evaluate(tf::negative(chain.back()), {{x, {3, 3, 4}}}); }, {"1000 stages"});
}

TEST_CASE("A kernel never gets another dtype than its op allows, whatever a graph declares") {
  const auto floats = tf::placeholder(tf::float32, {1000});
  const auto bytes = tf::cast(floats, tf::uint8);
  const auto sum = tf::apply_op("Add", {floats, bytes}, {{"T", tf::resource}});
  check_error([&] { evaluate(sum, {{floats, tf::Array::zeros(tf::float32, {1000})}}); },
              {"Add", "float32 and uint8"});
}

TEST_CASE("A result whose size the kernel decides shares no memory with its input") {
  const auto x = tf::placeholder(tf::int32, {None});
  tf::Array distinct = {5, 6, 7};
  const tf::Array result = evaluate(tf::unique(x).values, {{x, distinct}});
  distinct.data<int32_t>()[0] = 0;
  check_close(result, {5, 6, 7});
}

TEST_CASE("A failed allocation names the op and the bytes, and the session goes on") {
  const MemoryCap cap(kCap);
  const tf::Variable count(0);
  const auto step = tf::assign_add(count, 1);
  const auto size = tf::placeholder(tf::int32, {});
  const auto big = tf::cumsum(tf::fill({size}, 1.0), {.name = "big"});
  const auto fetch = GENERATE(true, false) ? big : tf::reduce_max(tf::reverse(big, {0}));
  tf::Session sess({.intra_op_parallelism_threads = 1});
  sess.run(count.initializer());
  check_error([&] { sess.run({step, fetch}, {{size, 1'000'000'000}}); },
              {"limits_test.cc", "out of memory", "000", " bytes"});
  const auto starved =
      troubled("Starve", tf::cast(size, tf::float32), [] { throw std::bad_alloc(); });
  CHECK_THROWS_AS(sess.run(starved, {{size, 1}}), tf::errors::ResourceExhaustedError);
  check_error([&] { sess.run({step, starved}, {{size, 1}}); }, {"Starve", "out of memory"});
  check_close(sess.run({step, fetch}, {{size, 3}})[0], 1);
}

TEST_CASE("A refused run changes no variable") {
  const tf::Variable a(tf::ones({4, 2}, tf::int32));
  const tf::Variable b(tf::ones({4, 2}));
  // It is 4 in the run that must fail.
  const auto index = tf::placeholder(tf::int32, {1});
  const auto first = tf::scatter_add(a, {0}, 1);
  tf::ConfigProto config{.rewrites = GENERATE(true, false)};
  tf::Operation second;
  SECTION("a second scatter has a bad index") { second = tf::scatter_add(b, index, 1).op(); }
  SECTION("it is on the same variable") { second = tf::scatter_add(first, index, 1).op(); }
  SECTION("it divides by zero") { second = tf::scatter_div(a, {1}, index[0] - 4).op(); }
  SECTION("its index follows from the first") {
    second = tf::scatter_add(b, index + first[0][0] - 2, 1).op();
  }
  SECTION("an assertion follows a training step") {
    const auto step = tf::train::AdamOptimizer().minimize(tf::reduce_sum(b * b));
    const auto after = tf::control_dependencies({step});
    second = tf::Assert(tf::reduce_sum(b.read_value()) > tf::cast(index[0] * 2, tf::float32), {});
  }
  SECTION("an integer division in place fails halfway") {
    second = a.assign(tf::floordiv(first, tf::range(2) * (index - 5) + 1 + 0 * first)).op();
  }
  SECTION("an update makes a NaN, and the session checks for those") {
    config.check_nans = true;
    const auto infinite = 1.0 / tf::cast(4 - index[0], tf::float32);
    second = tf::scatter_mul(tf::scatter_update(b, {0}, 0.0), {0}, infinite).op();
  }
  tf::Session sess(config);
  sess.run(tf::global_variables_initializer());
  const std::vector<tf::Array> before = all_variables(sess);
  CHECK_THROWS_AS(sess.run({first, second}, {{index, {4}}}), tf::errors::OpError);
  CHECK(std::ranges::equal(all_variables(sess), before, tf::identical));
  sess.run({first, second}, {{index, {2}}});
  CHECK_FALSE(tf::identical(sess.run(a), before[0]));
}

TEST_CASE("A run that passes its time limit changes all variables or none") {
  const tf::Variable a(0.0);
  const tf::Variable b(0.0);
  const auto slow = [](const tf::Tensor& x) {
    return troubled("Sleep", x, [] { std::this_thread::sleep_for(std::chrono::milliseconds(60)); });
  };
  const auto descend = [](const tf::Variable& v, const tf::Input& delta) {
    return tf::apply_op("ApplyGradientDescent", {v, 1.0, delta});
  };
  const bool is_slow_first = GENERATE(true, false);
  const tf::Tensor step = descend(b, slow(is_slow_first ? a.value() : descend(a, -1.0)) * 0 + -1.0);
  tf::Session sess({.operation_timeout_in_ms = 50});
  sess.write_state({{{a.op().name(), 0.0F}, {b.op().name(), 0.0F}}, {}});
  float expected = 1;
  try {
    sess.run(step);
  } catch (const tf::errors::DeadlineExceededError&) {
    expected = 0;
  }
  if (is_slow_first) CHECK(expected == 0);
  sess.read_state([&](const tf::SessionState& state) {
    for (const auto& [name, value] : state.variables) check_close(value, expected);
  });
}

TEST_CASE("Sparse updates copy no variable") {
  const tf::Variable a(tf::ones({1000, 8}));
  const tf::Variable b(tf::ones({1000, 8}));
  const auto ids = tf::placeholder(tf::int32, {2});
  const auto loss = tf::reduce_sum(tf::gather(a, ids) * tf::gather(b, ids));
  const auto step = tf::train::AdagradOptimizer(0.1).minimize(loss);
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  int updates = 0;
  for (const tf::KernelTime& kernel : sess.profile({step, loss}, {{ids, {1, 5}}})) {
    updates += kernel.op == "SparseApplyAdagrad" ? 1 : 0;
    CHECK_FALSE((kernel.op == "_Copy" && kernel.signature == "[1000,8]"));
  }
  CHECK(updates == 2);
}

TEST_CASE("TensorFlow's sparse Adam, a decay and a formula around a scatter, copies no variable") {
  const tf::Variable weights(tf::ones({1000, 8}));
  const tf::Variable moment(tf::ones({1000, 8}));
  const auto ids = tf::placeholder(tf::int32, {2});
  const auto decayed = tf::assign(moment, moment * 0.5);
  const auto step =
      tf::assign_sub(weights, tf::square(tf::scatter_add(decayed, ids, 2.0)) * 4).op();
  tf::Session sess;
  sess.run(tf::global_variables_initializer());
  for (const tf::KernelTime& kernel : sess.profile({step}, {{ids, {1, 5}}}))
    CHECK(kernel.op != "_Copy");
  sess.read_state([](const tf::SessionState& state) {
    const tf::Array& values = state.variables.at("Variable");
    check_close(values[0][0], 0);
    check_close(values[5][7], -24);
  });
}

TEST_CASE("Loading and running a model touches no file that it names") {
  const TemporaryFolder folder;
  const std::string path = folder / "named";
  tf::write_file(path, "private");
  const int watch = inotify_init1(IN_NONBLOCK);
  REQUIRE(inotify_add_watch(watch, folder.path().c_str(), IN_ALL_EVENTS) >= 0);
  const auto is_touched = [&] {
    std::array<char, 4096> events{};
    return read(watch, events.data(), events.size()) > 0;
  };

  // A saver's nodes, as TensorFlow wrote them, and then every op given the path in every way.
  tf::train::import_meta_graph(SLUICE_FIXTURES "/from_tensorflow/model.ckpt.meta");
  tf::Session sess;
  check_error([&] { sess.run("save/restore_all", {{"save/Const:0", path}}); }, {"no op RestoreV2"});
  std::vector<std::pair<std::string, size_t>> ops = {
      {"ReadFile", 1}, {"WriteFile", 2},     {"SaveV2", 4},         {"RestoreV2", 3},
      {"PrintV2", 1},  {"MatchingFiles", 1}, {"ImmutableConst", 0}, {"TFRecordDataset", 3}};
  for (const tf::OpDef* def : tf::all_ops()) ops.emplace_back(def->name, def->inputs.size());
  for (const auto& [op, num_inputs] : ops) {
    const tf::Graph graph;
    const auto in_graph = graph.as_default();
    std::string text = tf::cat(
        "node { name: 'path' op: 'Const' attr { key: 'dtype' value { type: DT_STRING } } ",
        "attr { key: 'value' value { tensor { dtype: DT_STRING string_val: '", path, "' } } } }",
        "node { name: 'op' op: '", op, "' attr { key: 'memory_region_name' value { s: '", path,
        "' } } attr { key: 'output_stream' value { s: 'file://", path, "' } }");
    for (size_t i = 0; i < num_inputs; ++i) text += " input: 'path'";
    import(text + "}");
    try {
      tf::Session(graph).run("op");
    } catch (const tf::errors::OpError&) {
      continue;  // Most ops take no strings.
    }
  }
  CHECK_FALSE(is_touched());
  CHECK(tf::read_file(path) == "private");
  CHECK(is_touched());
  close(watch);
}

TEST_CASE("A loop whose next value lies in a branch that isn't taken is refused") {
  const auto limit = tf::placeholder(tf::float32, {});
  const auto untaken = [](const tf::Tensor& x) {
    return std::tuple(tf::add_op("Switch", {x + 1, false}).output(1));
  };
  const auto [end] =
      tf::while_loop([&](const tf::Tensor& x) { return x < limit; }, untaken, std::tuple(0.0));
  check_error([&, end = end] { evaluate(end, {{limit, 3}}); }, {"branch that wasn't taken"});
}
