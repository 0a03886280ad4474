#include "saving_support.h"
#include "sluice/core/files.h"
#include "sluice/core/kernels/crc32c.h"
#include "sluice/graph/collections.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/math.h"
#include "sluice/session/saving/freeze.h"
#include "sluice/session/saving/saved_model.h"

using namespace tf::testing;
using tf::train::CheckpointFormat;
using tf::train::Saver;
using Names = std::vector<std::string>;

namespace {

CheckpointFormat each_format() {
  return GENERATE(CheckpointFormat::kSluice, CheckpointFormat::kTensorFlow);
}

tf::Array counting(int64_t rows, int64_t columns) {
  tf::Array array = tf::Array::empty(tf::float32, {rows, columns});
  for (float count = 0; float& element : array.span<float>()) element = count++;
  return array;
}

}  // namespace

TEST_CASE("CRC-32C gives the standard's check value, however the text is cut") {
  CHECK(tf::kernels::crc32c("123456789") == 0xe3069283);
  const tf::Array noise = random_array(tf::uint8, {300}, 0, 0, 256);
  const std::string_view text(reinterpret_cast<const char*>(noise.bytes()), noise.nbytes());
  for (const size_t piece : {1, 7, 8, 40, 131}) {
    uint32_t crc = 0;
    for (size_t at = 0; at < text.size(); at += piece) {
      crc = tf::kernels::crc32c(text.substr(at, piece), crc);
    }
    CHECK(crc == tf::kernels::crc32c(text));
    const uint32_t rest = tf::kernels::crc32c(text.substr(piece));
    CHECK(crc == tf::kernels::join_crc32c(tf::kernels::crc32c(text.substr(0, piece)), rest,
                                          text.size() - piece));
  }
}

TEST_CASE("threads share the reading of a large variable, and notice damage in any share") {
  const tf::Array value = counting(1201, 1001);
  const tf::Variable large(value);
  const TemporaryFolder folder;
  InitializedSession saving;
  const std::string path = Saver().save(saving, folder / "model", {.write_meta_graph = false});
  tf::Session sess({.intra_op_parallelism_threads = 2});
  Saver().restore(sess, path);
  CHECK(tf::identical(sess.run(large), value));

  std::string bytes = tf::read_file(path);
  bytes[bytes.size() / 4 * GENERATE(1, 3)] ^= 1;
  tf::write_file(path, bytes);
  check_error([&] { Saver().restore(sess, path); }, {"checksum"});
}

TEST_CASE("every dtype is restored by name, bit for bit") {
  const std::vector<tf::Array> values = {random_array(tf::float32, {300, 400}),
                                         random_array(tf::float64, {}),
                                         tf::Array({1, -2}),
                                         tf::Array(int64_t{1} << 40),
                                         tf::Array({1, 255}).astype(tf::uint8),
                                         tf::Array({true, false}),
                                         tf::Array({{"a", ""}, {"bc", "def"}}),
                                         tf::Array::zeros(tf::float32, {0, 3})};
  const TemporaryFolder folder;
  for (size_t i = 0; i < values.size(); ++i) tf::Variable(values[i], {.name = tf::cat("v", i)});
  InitializedSession saving;
  const size_t num_nodes = tf::get_default_graph().get_operations().size();
  const std::string path = Saver({.format = each_format()}).save(saving, folder / "new/model");
  CHECK(path == folder / "new/model");
  CHECK(tf::get_default_graph().get_operations().size() == num_nodes);

  tf::reset_default_graph();
  for (size_t i = values.size(); i-- > 0;) {
    tf::Variable(tf::placeholder(values[i].dtype(), values[i].shape()), {.name = tf::cat("v", i)});
  }
  tf::Session sess;
  Saver().restore(sess, path);
  for (size_t i = 0; i < values.size(); ++i) {
    CHECK(tf::identical(sess.run(tf::cat("v", i, ":0")), values[i]));
  }
}

TEST_CASE("a saver takes a subset or a name map") {
  const TemporaryFolder folder;
  const tf::Variable a(1, {.name = "a"});
  const tf::Variable b(2, {.name = "b"});
  InitializedSession sess;
  CHECK_FALSE(tf::train::load_checkpoint(Saver({a}).save(sess, folder / "a"))->has_tensor("b"));
  Saver({{"b", a}, {"a", b}}).restore(sess, Saver({a, b}).save(sess, folder / "both"));
  check_close(sess.run(a), 2);
  check_close(sess.run(b), 1);

  Saver().restore(sess, folder / "a", {.allow_missing = true});
  check_close(sess.run(a), 1);
  check_error([&] { Saver({{"c", a}}).restore(sess, folder / "a", {.allow_missing = true}); },
              {"'c'", "missing"});
  check_error([&] { Saver({{"c", a}, {"c", b}}); }, {"Two variables", "'c'"});
}

TEST_CASE("a restore that fails names every problem and changes nothing") {
  const TemporaryFolder folder;
  tf::train::write_checkpoint(
      folder / "model",
      {.variables = {{"good", 5}, {"wide", counting(2, 3)}, {"real", 1.0F}, {"spare", 0}}},
      each_format());
  const tf::Variable good(1, {.name = "good"});
  tf::Variable(counting(3, 2), {.name = "wide"});
  tf::Variable(1, {.name = "real"});
  tf::Variable(1, {.name = "absent"});
  InitializedSession sess;
  check_error([&] { Saver().restore(sess, folder / "model"); },
              {"'absent'", "'wide'", "[3,2]", "[2,3]", "'real' is int32", "float32", "spare"});
  check_close(sess.run(good), 1);
}

TEST_CASE("a saver explains its misuse") {
  const TemporaryFolder folder;
  check_error([] { Saver(); }, {"no variables"});
  tf::Variable(1, {.name = "weights"});
  const Saver saver;
  tf::Session sess;
  check_error([&] { saver.save(sess, folder / "model"); }, {"weights", "not initialized"});
  check_error([&] { saver.save(sess, folder / "checkpoint"); }, {"records the latest"});
  check_error([&] { saver.restore(sess, tf::train::latest_checkpoint(folder.path())); },
              {"latest_checkpoint"});
  tf::Session other{tf::Graph()};
  check_error([&] { saver.restore(other, folder / "model"); }, {"not in the graph"});
  CHECK(files_in(folder.path()).empty());
}

TEST_CASE("max_to_keep deletes this saver's oldest checkpoints and nothing else") {
  const TemporaryFolder folder;
  const tf::Variable step(7, {.name = "step"});
  InitializedSession sess;
  Saver().save(sess, folder / "m", 0);
  tf::write_file(folder / "m-1.notes", "mine");
  tf::write_file(folder / "m-10.index", "mine");

  const CheckpointFormat format = each_format();
  const Saver saver({.max_to_keep = 2, .format = format});
  for (const int number : {1, 2, 3, 3}) saver.save(sess, folder / "m", number);
  CHECK(saver.save(sess, folder / "m", {.global_step = step}) == folder / "m-7");
  CHECK(saver.last_checkpoints() == Names{folder / "m-3", folder / "m-7"});
  Names expected = {"checkpoint", "m-0", "m-1.notes", "m-10.index"};
  const Names suffixes = format == CheckpointFormat::kSluice
                             ? Names{""}
                             : Names{".data-00000-of-00001", ".index", ".meta"};
  for (const char* name : {"m-3", "m-7"}) {
    for (const std::string& suffix : suffixes) expected.push_back(name + suffix);
  }
  CHECK(files_in(folder.path()) == expected);

  const Saver successor({.max_to_keep = 2});
  successor.recover_last_checkpoints(
      tf::train::get_checkpoint_state(folder.path())->all_model_checkpoint_paths);
  successor.save(sess, folder / "m", step);
  successor.save(sess, folder / "m", 8);
  CHECK_FALSE(tf::train::checkpoint_exists(folder / "m-3"));
}

TEST_CASE("the newest save at a path is the one that is restored, whatever its format") {
  const TemporaryFolder folder;
  for (int value = 0; value < 3; ++value) {
    const auto format = value == 1 ? CheckpointFormat::kTensorFlow : CheckpointFormat::kSluice;
    tf::train::write_checkpoint(folder / "m", {.variables = {{"v", value}}}, format);
    check_close(tf::train::load_checkpoint(folder / "m")->get_tensor("v"), value);
  }
}

TEST_CASE("a copied folder finds its own latest checkpoint") {
  const TemporaryFolder folder;
  tf::Variable(1, {.name = "v"});
  InitializedSession sess;
  const Saver saver;
  saver.save(sess, folder / "first/m", 1);
  saver.save(sess, folder / "first/m", 2);
  CHECK(tf::read_file(folder / "first/checkpoint").starts_with("model_checkpoint_path: \"m-2\""));
  std::filesystem::copy(folder / "first", folder / "copy");
  CHECK(tf::train::latest_checkpoint(folder / "copy") == folder / "copy/m-2");

  // TensorFlow records absolute paths.
  for (const std::string& recorded :
       Names{folder / "first/m-1", "/elsewhere/m-1", R"(C:\\models\\m-1)", "./logs/m-1"}) {
    tf::write_file(folder / "copy/checkpoint", "model_checkpoint_path: \"" + recorded +
                                                   "\"\r\nlast_preserved_timestamp: 1.5\r\n");
    CHECK(tf::train::latest_checkpoint(folder / "copy") == folder / "copy/m-1");
  }
  std::filesystem::remove(folder / "first/m-2");
  CHECK(tf::train::latest_checkpoint(folder / "first") == folder / "first/m-1");
  CHECK_FALSE(tf::train::get_checkpoint_state(folder / "nowhere"));
}

TEST_CASE("a checkpoint of format version 1 still opens") {
  const std::string path = fixture("version1.ckpt");
  const Saver saver = tf::train::import_meta_graph(path);
  tf::Session sess;
  saver.restore(sess, path);
  check_close(sess.run("weights:0"), counting(2, 3));
  CHECK(sess.run("step:0").item<int64_t>() == 1234);
  CHECK(sess.run("words:0").to_vector<std::string>() == Names{"sluice", ""});
  CHECK(tf::train::load_checkpoint(path)->counters() ==
        std::map<std::string, int64_t>{{"noise", 512}});
}

TEST_CASE("a meta graph brings back variables, collections and the saver's names") {
  const TemporaryFolder folder;
  {
    const tf::Variable w(3.0, {.name = "w"});
    const tf::Variable count(0, {.trainable = false, .name = "count"});
    tf::add_to_collection("results", tf::multiply(w, 2, "twice"));
    tf::add_to_collection(tf::GraphKeys::TRAIN_OP, tf::group({w.assign_add(1)}, "train"));
    InitializedSession sess;
    sess.run("train");
    const Saver saver({{"weight", w}, {"count", count}}, {.format = each_format()});
    saver.save(sess, folder / "m");
    saver.export_meta_graph(folder / "m.txt", true);
  }
  tf::reset_default_graph();
  const std::string scope = GENERATE("", "copy");
  const Saver saver =
      tf::train::import_meta_graph(folder / GENERATE("m.meta", "m.txt"), {.import_scope = scope});
  tf::Session sess;
  saver.restore(sess, folder / "m");
  sess.run(tf::get_collection(tf::GraphKeys::TRAIN_OP));
  check_close(sess.run(tf::get_collection("results").at(0)), 10);
  REQUIRE(tf::trainable_variables().size() == 1);
  CHECK(tf::trainable_variables()[0].name() == (scope.empty() ? "w:0" : "copy/w:0"));
  CHECK(tf::global_variables().size() == 2);
  sess.run(tf::global_variables_initializer());
  check_close(sess.run(tf::trainable_variables()[0]), 3);
}

TEST_CASE("TensorFlow's checkpoints restore, train on, and save again") {
  const std::string prefix = fixture("from_tensorflow/model.ckpt");
  const Saver saver = tf::train::import_meta_graph(prefix + ".meta");
  tf::Session sess;
  saver.restore(sess, fixture("from_tensorflow/") +
                          GENERATE("model.ckpt", "model.ckpt.index", "model.ckpt.meta",
                                   "model.ckpt.data-00001-of-00002", "old.ckpt"));
  CHECK(sess.run("words:0").to_vector<std::string>() == Names{"one", "", std::string(200, 'x')});
  const tf::FeedDict feeds = {{"x:0", {{1, 0}}}};
  check_close(sess.run("y:0", feeds), {{0, 2, 4}});
  sess.run("GradientDescent", feeds);

  const TemporaryFolder folder;
  const std::string path =
      Saver(saver.var_list(), {.format = each_format()}).save(sess, folder / "m");
  check_close(tf::train::load_checkpoint(path)->get_tensor("table"), counting(3, 140));
  tf::Session resumed;
  saver.restore(resumed, path);
  check_close(resumed.run("y:0", feeds), {{-0.5, 0.0, 0.5}});
  check_close(resumed.run("whole_table:0"), counting(3, 140));
}

TEST_CASE("freezing turns both kinds of variable into constants") {
  const std::string prefix = fixture("from_tensorflow/model.ckpt");
  const Saver saver = tf::train::import_meta_graph(prefix + ".meta");
  tf::Session sess;
  const auto freeze = [&](const std::string& output) {
    return tf::graph_util::convert_variables_to_constants(sess, tf::as_graph_def(), {output});
  };
  check_error([&] { freeze("y"); }, {"plain", "not initialized"});
  saver.restore(sess, prefix);
  check_error([&] { freeze("GradientDescent"); }, {"writes to a variable"});
  check_error([&] { freeze("z"); }, {"'z'"});
  const tf::GraphDef frozen = freeze("y");
  CHECK(frozen.DebugString().find("op: \"Var") == std::string::npos);

  tf::reset_default_graph();
  tf::import_graph_def(frozen, {.name = ""});
  check_close(tf::Session().run("y:0", {{"x:0", {{0, 1}}}}), {{6, 8, 10}});
}

TEST_CASE("a SavedModel loads with its variables and signatures") {
  namespace saved_model = tf::saved_model;
  const TemporaryFolder folder;
  const tf::Tensor x = tf::placeholder(tf::float32);
  const tf::Tensor y = x * tf::Variable(3.0);
  InitializedSession saving;
  const auto save = [&] { saved_model::simple_save(saving, folder / "m", {{"x", x}}, {{"y", y}}); };
  save();
  check_error(save, {"already"});

  tf::Session sess{tf::Graph()};
  check_error([&] { saved_model::load(sess, {"train"}, folder / "m"); }, {"{train}", "{serve}"});
  check_error([&] { saved_model::load(sess, {}, folder.path()); }, {"saved_model.pb"});
  const saved_model::Signature signature =
      saved_model::load(sess, {"serve"}, folder / "m").signature_def.at("serving_default");
  check_close(sess.run(signature.outputs.at("y"), {{signature.inputs.at("x"), 2}}), 6);
}
