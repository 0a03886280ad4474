// Runs the `sluice` program itself.

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sluice/core/cpu.h"
#include "sluice/core/files.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/io/npy.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/math.h"
#include "sluice/ops/reductions.h"
#include "sluice/session/saving/saved_model.h"
#include "sluice/session/saving/saver.h"
#include "support/testing.h"

using tf::testing::check_close;
using Words = std::vector<std::string>;

namespace {

// A folder with a model, y = sum(w * x), whose op `train` adds x to w. It is the current directory.
class Workspace {
 public:
  Workspace() {
    std::filesystem::current_path(folder_.path());
    const tf::Tensor x = tf::placeholder(tf::float32, {2}, "x");
    const tf::Variable w({1.0, 2.0}, {.name = "weights"});
    tf::identity(tf::reduce_sum(w * x), "y");
    tf::group({w.assign_add(x)}, "train");
    tf::global_variables_initializer();
    tf::write_graph(tf::get_default_graph(), ".", "graph.pbtxt");
    tf::io::save_npz("feeds.npz", {{"x:0", {10.0, 100.0}}});
  }
  ~Workspace() { std::filesystem::current_path(before_); }

 private:
  std::filesystem::path before_ = std::filesystem::current_path();
  tf::testing::TemporaryFolder folder_;
};

// Checks the exit status, and that each of `expected` is in what the command printed: on standard
// output if it succeeded, and otherwise on standard error. Gives that text.
std::string check_command(const std::string& line, int status, const Words& expected = {}) {
  Words words = {SLUICE_COMMAND};
  std::istringstream split(line);
  for (std::string word; split >> word;) words.push_back(word);
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  constexpr int kReplace = O_WRONLY | O_CREAT | O_TRUNC;
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "stdout", kReplace, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "stderr", kReplace, 0600);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &files, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  REQUIRE(error == 0);
  int result = 0;
  waitpid(child, &result, 0);

  std::string text = tf::read_file(status == 0 ? "stdout" : "stderr");
  INFO("sluice " << line << '\n' << tf::read_file("stdout") << tf::read_file("stderr"));
  REQUIRE(WIFEXITED(result));
  REQUIRE(WEXITSTATUS(result) == status);
  for (const std::string& part : expected) {
    INFO(part);
    CHECK(text.find(part) != std::string::npos);
  }
  return text;
}

void check_y(const std::string& model_and_flags, double expected) {
  check_command("run " + model_and_flags + " --feeds feeds.npz --fetch y --out out.npz", 0);
  check_close(tf::io::load_npz("out.npz", "y"), expected);
}

const std::string kTrain = "graph.pbtxt --setup init --feeds feeds.npz --target train";

}  // namespace

TEST_CASE_METHOD(Workspace, "run trains, then fetches and differentiates") {
  check_command(
      "run " + kTrain + " --steps=2 --threads 1 --fetch y:0 --gradient y:0,x:0 --out o.npz", 0);
  check_close(tf::io::load_npz("o.npz", "y:0"), 20410);
  check_close(tf::io::load_npz("o.npz", "y:0,x:0"), {21, 202});
  check_command("run graph.pbtxt --setup init --fetch weights", 0, {"float32", "[1. 2.]"});
}

TEST_CASE_METHOD(Workspace, "a model goes through every format and gives the same answer") {
  check_command("run " + kTrain + " --save ours", 0);
  check_y("graph.pbtxt --restore ours", 10310);
  check_y("ours", 10310);
  check_command("inspect .", 1, {"'./ours'"});
  check_command("convert ours theirs", 0, {"TensorFlow"});
  check_y("theirs.meta --restore theirs.index", 10310);
  check_command("convert theirs back", 0, {"Sluice"});
  check_command("convert back frozen.pb --freeze y", 0);
  check_y("frozen.pb", 10310);

  tf::Session sess;
  sess.run("init");
  const tf::Graph graph = sess.graph();
  tf::saved_model::simple_save(sess, "served", {{"in", graph.get_tensor_by_name("x:0")}}, {});
  check_y("served", 210);
  check_y("served/saved_model.pb", 210);
  check_command("inspect served", 0, {"serving_default", "input in", "every op"});
}

TEST_CASE_METHOD(Workspace, "bench ends with the time of a step") {
  const std::string text = check_command("bench " + kTrain + " --fetch y --profile --trace t.json",
                                         0, {"AssignAdd", "share"});
  std::istringstream last_line(text.substr(text.rfind('\n', text.size() - 2)));
  double microseconds = 0;
  std::string unit;
  last_line >> microseconds >> unit;
  CHECK(microseconds > 0);
  CHECK(unit == "us");
  CHECK(tf::read_file("t.json").find(R"("node": "AssignAdd")") != std::string::npos);
}

TEST_CASE_METHOD(Workspace, "inspect describes graphs and checkpoints") {
  tf::write_file("odd.pbtxt",
                 tf::read_file("graph.pbtxt") + "node { name: 'call' op: 'PyFunc' input: 'x' }");
  check_command("inspect odd.pbtxt", 0,
                {"x:0  float32 [2]", "y:0", "train", "weights  float32 [2]", "PyFunc  call"});
  check_command("inspect graph.pbtxt --nodes", 0, {"weights/read", "Mul, float32 [2]"});
  check_command("run " + kTrain + " --save m --format tensorflow", 0);
  check_command("inspect m", 0, {"TensorFlow checkpoint", "weights  float32 [2]"});
  check_command("inspect m --tensor weights", 0, {"102"});
  check_command("inspect " + kTrain + " --graphviz g.dot --plan p.dot", 0);
  for (const char* drawing : {"g.dot", "p.dot"}) {
    CHECK(tf::read_file(drawing).find("digraph") != std::string::npos);
    CHECK(tf::read_file(drawing).find("AssignAdd") != std::string::npos);
  }
}

TEST_CASE_METHOD(Workspace, "results go into a pipe without replacing it") {
  REQUIRE(mkfifo("pipe", 0600) == 0);
  const int reader = open("pipe", O_RDONLY | O_NONBLOCK);
  check_command("run graph.pbtxt --setup init --fetch weights --out pipe", 0);
  std::string bytes(4096, '\0');
  bytes.resize(std::max<ssize_t>(read(reader, bytes.data(), bytes.size()), 0));
  close(reader);
  REQUIRE(std::filesystem::is_fifo("pipe"));
  check_close(tf::io::decode_npz(bytes).at("weights"), {1, 2});
}

TEST_CASE_METHOD(Workspace, "bad input exits with 1 and its cause") {
  check_command("run none.pb --fetch y", 1, {"none.pb", "No such file"});
  check_command("run feeds.npz --fetch y", 1, {"feeds.npz", "not a GraphDef"});
  check_command("run . --fetch y", 1, {"saved_model.pb"});
  check_command("run graph.pbtxt --fetch wieghts:0", 1, {"wieghts", "'weights'"});
  check_command("run graph.pbtxt --fetch train", 1, {"--target"});
  check_command("run graph.pbtxt --setup init --fetch y --out o.npz", 1, {"'x'"});
  check_command("run graph.pbtxt --restore none --fetch y", 1, {"none", "does not exist"});
  check_command("run graph.pbtxt --gradient x,y", 1, {"no gradient"});
  check_command("run graph.pbtxt --save m", 1, {"no variable is initialized"});
  tf::io::save_npz("typo.npz", {{"z:0", 1}});
  check_command("run graph.pbtxt --feeds typo.npz --fetch y", 1, {"typo.npz", "z:0"});
  CHECK_FALSE(std::filesystem::exists("o.npz"));
}

TEST_CASE_METHOD(Workspace, "bad usage exits with 2") {
  check_command("", 2, {"Usage"});
  check_command("fly", 2, {"fly"});
  check_command("run", 2, {"MODEL"});
  check_command("run graph.pbtxt extra --fetch y", 2, {"extra"});
  check_command("run graph.pbtxt --fech y", 2, {"--fech"});
  check_command("run graph.pbtxt --fetch --out o.npz", 2, {"--fetch needs"});
  check_command("run graph.pbtxt --target train --steps -1", 2, {"--steps", "-1"});
  check_command("run graph.pbtxt --fetch y --out a --out b", 2, {"twice"});
  check_command("run graph.pbtxt --gradient y", 2, {"Y,X"});
  check_command("bench graph.pbtxt", 2, {"--target"});
  check_command("convert graph.pbtxt graph.pbtxt --freeze y", 2, {"replace"});
}

TEST_CASE_METHOD(Workspace, "the command describes itself") {
  check_command("--help", 0, {"run", "bench", "inspect", "convert"});
  check_command("bench --help", 0, {"--profile"});
  check_command("--version", 0, {"sluice 0.", tf::instruction_set()});
  check_command("ops", 0, {"| Exp | `x` (float) | yes |", "| NoOp |  | none |"});
}
