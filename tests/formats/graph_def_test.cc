#include "sluice/graph/formats/graph_def.h"

#include "sluice/core/files.h"
#include "sluice/graph/attrs.h"
#include "sluice/graph/build.h"
#include "sluice/graph/formats/graphviz.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using tf::testing::check_close;
using tf::testing::check_error;

namespace {

tf::GraphDef parse(const std::string& bytes) {
  tf::GraphDef graph_def;
  graph_def.ParseFromString(bytes);
  return graph_def;
}

void import_text(const std::string& text) { tf::import_graph_def(parse(text), {.name = ""}); }

tf::Tensor tensor(const std::string& name) {
  return tf::get_default_graph().get_tensor_by_name(name);
}

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

std::string constant_node(const std::string& name, const std::string& tensor_fields) {
  return "node { name: '" + name + "' op: 'Const' attr { key: 'value' value { tensor { " +
         tensor_fields + " } } } }\n";
}

const std::string kFloat = "attr { key: 'T' value { type: DT_FLOAT } }";
const std::string kX =
    "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } }"
    "       attr { key: 'shape' value { shape {} } } }\n";
const std::string kTwice = "node { name: 'y' op: 'Add' input: ['x', 'x:0'] " + kFloat + "}\n";

}  // namespace

TEST_CASE("a graph survives being written and read, as text and as binary") {
  const std::vector<tf::Array> values = {
      tf::Array({{1.5, -2.0}, {0.1, 1e30}}).astype(tf::float32),
      tf::Array(0.1),
      tf::Array({1, 2, 250}).astype(tf::uint8),
      tf::Array(int64_t{1} << 40),
      tf::Array({true, false}),
      tf::Array(std::vector<std::string>{"a\"\n", std::string("\xff\0", 2)}),
      tf::Array::zeros(tf::int32, {2, 0})};
  for (const tf::Array& value : values) tf::constant(value);
  {
    const auto on_gpu = tf::device("/gpu:1");
    const auto after = tf::control_dependencies({tf::no_op("first")});
    tf::identity(tf::placeholder(tf::float32, {tf::None, 3}, "x"), "y");
  }
  const tf::testing::TemporaryFolder folder;
  const tf::Graph original = tf::get_default_graph();
  const std::string path =
      tf::write_graph(original, folder / "new", "graph", {.as_text = GENERATE(true, false)});

  tf::reset_default_graph();
  tf::import_graph_def(tf::read_graph(path), {.name = ""});
  CHECK(tf::as_graph_def().SerializeAsString() == tf::as_graph_def(original).SerializeAsString());
  const std::vector<tf::Operation> ops = tf::get_default_graph().get_operations();
  for (size_t i = 0; i < values.size(); ++i) {
    CHECK(tf::identical(tf::constant_value(ops[i].output()), values[i]));
  }
  CHECK(tensor("y:0").shape() == tf::Shape{tf::None, 3});
  CHECK(tensor("y:0").op().device() == "/gpu:1");
}

TEST_CASE("an import takes a name scope, an input map and elements to return") {
  const tf::GraphDef graph_def = parse(kTwice + kX + "node { name: 'go' op: 'NoOp' input: '^y' }");
  const auto first = tf::import_graph_def(
      graph_def, {.input_map = {{"x:0", tf::constant(3.0)}}, .return_elements = {"y:0", "go"}});
  const auto second =
      tf::import_graph_def(graph_def, {.input_map = {{"x", first[0]}}, .return_elements = {"y:0"}});
  CHECK(first[1].op().name() == "import/go");
  CHECK(second[0].name() == "import_1/y:0");
  check_close(second[0], 12);

  tf::import_graph_def(graph_def, {.name = ""});
  CHECK(tf::import_graph_def(graph_def, {.return_elements = {"y:0"}, .name = ""})[0].name() ==
        "y_1:0");
  check_error([&] { tf::import_graph_def(graph_def, {.input_map = {{"z:0", first[0]}}}); },
              {"input_map", "z:0"});
  check_error([&] { tf::import_graph_def(graph_def, {.return_elements = {"y:1"}}); }, {"y:1"});
}

TEST_CASE("a long chain imports from its far end") {
  constexpr int kLength = 5000;
  std::string text;
  for (int i = kLength; i > 0; --i) {
    text += tf::cat("node { name: 'n", i, "' op: 'NoOp' input: '^n", i - 1, "' }\n");
  }
  import_text(text + "node { name: 'n0' op: 'NoOp' }");
  CHECK(tf::get_default_graph().get_operations().back().name() == tf::cat("n", kLength));
}

TEST_CASE("a loop's back edge becomes its Merge's last input") {
  import_text(kX +
              "node { name: 'next' op: 'NextIteration' input: 'merge' }"
              "node { name: 'merge' op: 'Merge' input: ['x', 'next']"
              "       attr { key: 'N' value { i: 2 } } }");
  const tf::Operation merge = tensor("merge:0").op();
  CHECK(merge.inputs() == std::vector{tensor("x:0"), tensor("next:0")});
  CHECK(merge.attrs().get<int64_t>("N") == 2);
}

TEST_CASE("old graphs mean what they meant") {
  SECTION("an empty shape was an unknown one") {
    const int producer = GENERATE(21, 22);
    import_text(kX + tf::cat("versions { producer: ", producer, " }"));
    CHECK(tensor("x:0").shape().has_rank() == (producer == 22));
  }
  SECTION("ops had other names") {
    import_text(
        constant_node("axis", "dtype: DT_INT32") +
        constant_node("a", "dtype: DT_FLOAT tensor_shape { dim { size: 1 } } float_val: 4") +
        "node { name: 'b' op: 'Inv' input: 'a' }"
        "node { name: 'both' op: 'Concat' input: ['axis', 'a', 'b'] }"
        "node { name: 'v' op: 'Variable' attr { key: 'dtype' value { type: DT_FLOAT } } }"
        "node { name: 'v/Assign' op: 'Assign' input: ['v', 'both'] }");
    tf::Session sess;
    sess.run(tf::Variable::from_tensor(tensor("v:0")).initializer());
    check_close(sess.run("v:0"), {4.0, 0.25});
  }
}

TEST_CASE("a constant repeats its last element, and takes no memory until it is needed") {
  const auto padded = [](const std::string& name, int64_t size) {
    return constant_node(name, tf::cat("dtype: DT_INT32 tensor_shape { dim { size: ", size,
                                       " } } int_val: [5, 6, 7]"));
  };
  import_text(padded("small", 4) + padded("large", 3001) + padded("huge", int64_t{1} << 50));
  std::vector<int> large(3001, 7);
  large[0] = 5;
  large[1] = 6;
  check_close(tensor("small:0"), {5, 6, 7, 7});
  check_close(tensor("large:0"), large);
  check_error([] { tf::Session().run("huge:0"); }, {"huge"});

  const tf::GraphDef exported = tf::as_graph_def();
  CHECK_FALSE(has(exported.DebugString(), "Padded"));
  tf::import_graph_def(exported);
  check_close(tensor("import/large:0"), large);
}

TEST_CASE("what Sluice lacks stops only a run that needs it, and is exported again") {
  import_text(kX + kTwice + constant_node("half", "dtype: DT_HALF half_val: 15360") +
              "node { name: 'queue' op: 'Dequeue' attr { key: 'f' value { func { name: 'g' } } } }"
              "node { name: 'sum' op: 'Add' input: ['queue:1', 'y'] " +
              kFloat + "} library { function { signature { name: 'g' } } }");
  tf::Session sess;
  check_close(sess.run("y:0", {{"x:0", 2}}), 4);
  check_close(sess.run("sum:0", {{"x:0", 2}, {"queue:1", 3}}), 7);
  check_error([&] { sess.run("sum:0", {{"x:0", 2}}); }, {"Dequeue", "queue"});
  check_error([&] { sess.run("half:0"); }, {"half", "DT_HALF"});
  const std::string exported = tf::as_graph_def().DebugString();
  for (const char* kept : {"half_val: 15360", "func {", "signature {", "queue:1"}) {
    CHECK(has(exported, kept));
  }
}

TEST_CASE("what Sluice lacks may be in a branch that isn't taken") {
  import_text(kX +
              "node { name: 'p' op: 'Placeholder' attr { key: 'dtype' value { type: DT_BOOL } } }"
              "node { name: 'sides' op: 'Switch' input: ['x', 'p'] }"
              "node { name: 'noisy' op: 'Distort' input: 'sides:1' }"
              "node { name: 'y' op: 'Merge' input: ['sides', 'noisy'] " +
              kFloat + "}");
  tf::Session sess;
  check_close(sess.run("y:0", {{"x:0", 2}, {"p:0", false}}), 2);
  check_error([&] { sess.run("y:0", {{"x:0", 2}, {"p:0", true}}); }, {"Distort", "noisy"});
}

TEST_CASE("a malformed constant is refused when it is needed") {
  const std::string fields = GENERATE(
      "tensor_shape { dim { size: 1000000 } } tensor_content: 'four'",
      "tensor_shape { dim { size: -1 } }", "tensor_shape { dim { size: -7 } }",
      "tensor_shape { unknown_rank: true }", "float_val: [1, 2]",
      "tensor_shape { dim { size: 4611686018427387904 } dim { size: 4 } } tensor_content: 'four'");
  import_text(constant_node("bad", "dtype: DT_FLOAT " + fields));
  check_error([] { tf::Session().run("bad:0"); }, {"bad", "value"});
}

TEST_CASE("a file can't name one of the planner's ops") {
  import_text("node { name: 'n' op: '_PaddedConst' }");
  check_error([] { tf::Session().run("n"); }, {"no op _PaddedConst"});
}

TEST_CASE("a graph whose edges make no sense adds nothing") {
  check_error([] { import_text(kTwice); }, {"'y'", "'x'", "not in the graph"});
  check_error([] { import_text(kX + kX); }, {"two nodes", "'x'"});
  check_error(
      [] {
        import_text(
            "node { name: 'after' op: 'Neg' input: 'ring' }"
            "node { name: 'ring' op: 'Neg' input: 'ring' }" +
            kX);
      },
      {"cycle", "'ring'"});
  CHECK(tf::get_default_graph().get_operations().empty());
}

TEST_CASE("a file that is no graph says why") {
  const tf::testing::TemporaryFolder folder;
  const auto check_file = [&](const std::string& bytes, const std::string& cause) {
    tf::write_file(folder / "model.pb", bytes);
    check_error([&] { tf::read_graph(folder / "model.pb"); }, {"model.pb", cause});
  };
  const std::string binary = parse(kX + kTwice).SerializeAsString();
  check_file("", "empty");
  check_file("<!DOCTYPE html>", "web page");
  check_file("version https://git-lfs.github.com/spec/v1\n", "LFS");
  check_file("node {\n name: }", "line 2");
  check_file(binary.substr(0, binary.size() - 3), "damaged");
  check_error([&] { tf::read_graph(folder / "none.pb"); }, {"none.pb", "No such file"});

  tf::write_file(folder / "edited.pbtxt",
                 "\xef\xbb\xbf# Saved on Windows\r\n" + kX + "newer { a: 1 }");
  CHECK(tf::read_graph(folder / "edited.pbtxt").node_size() == 1);
}

TEST_CASE("names stay text in a drawing") {
  import_text(kX + R"(node { name: 'a"]\\N' op: 'Neg' input: 'x' })");
  const std::string dot = tf::as_graphviz();
  CHECK(has(dot, R"(label="a\"]\\N\nNeg")"));
  CHECK(has(dot, "n0 -> n1"));
}
