// What docs/file-formats.md promises of checkpoints. `formats_test "[long]"` runs the long trials.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "saving_support.h"
#include "sluice/core/files.h"
#include "sluice/core/kernels/crc32c.h"
#include "sluice/ops/array.h"
#include "sluice/ops/math.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"

using namespace tf::testing;
using tf::train::CheckpointFormat;
using tf::train::Saver;
using Names = std::vector<std::string>;

namespace {

namespace fs = std::filesystem;

// A forked process has only the thread that forked it.
const tf::ConfigProto kOneThread{.intra_op_parallelism_threads = 1};

pid_t start_process(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("fork failed");
  if (child > 0) return child;
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

int wait_for(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// Two variables that every step keeps equal throughout.
struct Twins {
  explicit Twins(int64_t size)
      : a(tf::zeros({size}), {.name = "a"}), b(tf::zeros({size}), {.name = "b"}) {}

  // Gives their common value.
  static float check_whole(const std::string& path) {
    const auto reader = tf::train::load_checkpoint(path);
    const tf::Array value = reader->get_tensor("a");
    REQUIRE(tf::identical(value, reader->get_tensor("b")));
    REQUIRE(value.span<float>().front() == value.span<float>().back());
    return value.span<float>().front();
  }

  tf::Variable a;
  tf::Variable b;
  tf::Operation step = tf::group({a.assign_add(tf::ones_like(a)), b.assign_add(tf::ones_like(b))});
};

void kill_while_saving(int kills, bool numbered,
                       CheckpointFormat format = CheckpointFormat::kSluice) {
  const int files_per_checkpoint = format == CheckpointFormat::kSluice ? 1 : 3;
  const TemporaryFolder folder;
  const Twins twins(100'000);
  InitializedSession sess(kOneThread);
  const Saver saver({.max_to_keep = 2, .format = format});
  saver.save(sess, folder / "m");

  const auto resume = [&](int64_t steps) {
    saver.recover_last_checkpoints(
        tf::train::get_checkpoint_state(folder.path())->all_model_checkpoint_paths);
    saver.restore(sess, tf::train::latest_checkpoint(folder.path()));
    for (int64_t i = 0; i < steps; ++i) {
      sess.run(twins.step);
      const auto step = sess.run(twins.a)[0].item<int64_t>();
      saver.save(sess, folder / "m", numbered ? tf::train::GlobalStep(step) : std::monostate());
    }
  };
  resume(1);

  std::mt19937 random(1);
  float steps_saved = 0;
  for (int kill_number = 0; kill_number < kills; ++kill_number) {
    const pid_t child = start_process([&] { resume(INT64_MAX); });
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 40'000));
    kill(child, SIGKILL);
    REQUIRE(WIFSIGNALED(wait_for(child)));

    const auto state = tf::train::get_checkpoint_state(folder.path());
    const float steps = Twins::check_whole(state->model_checkpoint_path);
    REQUIRE(steps >= steps_saved);
    steps_saved = steps;
    const auto is_partial = [](const std::string& name) { return name.starts_with('.'); };
    REQUIRE(std::ranges::count_if(files_in(folder.path()), is_partial) <= files_per_checkpoint);
  }
  // The state file and the checkpoints that it lists are all that is left after a whole save.
  resume(1);
  CHECK(std::ssize(files_in(folder.path())) == 1 + (numbered ? 2 : 1) * files_per_checkpoint);
}

int64_t peak_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

// Each half runs in a process of its own, whose peak memory shows any second copy.
void round_trip_large_variable(int64_t bytes, CheckpointFormat format) {
  const TemporaryFolder folder;
  const int64_t size = bytes / 8;
  const tf::Variable large(tf::placeholder(tf::int64, {size}), {.name = "v"});
  const Saver saver({.format = format});
  const auto in_one_copy = [&](const std::function<void(tf::Session&)>& half) {
    return wait_for(start_process([&] {
      const int64_t before = peak_memory();
      tf::Session sess(kOneThread);
      half(sess);
      tf::require(peak_memory() - before < bytes * 7 / 4, "took ", peak_memory() - before,
                  " bytes");
    }));
  };
  constexpr int64_t kStride = 509;
  CHECK(in_one_copy([&](tf::Session& sess) {
          tf::Array value = tf::Array::zeros(tf::int64, {size});
          for (int64_t i = 0; i < size; i += kStride) value.data<int64_t>()[i] = i;
          sess.write_state({{{"v", value}}, {}});
          saver.save(sess, folder / "m");
        }) == 0);
  CHECK(in_one_copy([&](tf::Session& sess) {
          saver.restore(sess, folder / "m");
          sess.read_state([&](const tf::SessionState& state) {
            const auto* value = state.variables.at("v").data<int64_t>();
            for (int64_t i = 0; i < size; i += kStride) tf::require(value[i] == i, "wrong at ", i);
          });
        }) == 0);
}

// Without the wait for the disk that `write_file` has.
void overwrite(const std::string& path, const std::string& bytes) {
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const tf::errors::OpError& error) {
    return error.message();
  }
  return "";
}

std::string little_endian(uint64_t value, size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

}  // namespace

TEST_CASE("a process that is killed while it saves leaves a whole checkpoint") {
  kill_while_saving(15, GENERATE(false, true));
}

TEST_CASE("so do a thousand of them", "[.][long]") {
  kill_while_saving(1000, GENERATE(false, true));
}

TEST_CASE("a kill while a TensorFlow checkpoint is replaced leaves the old one or the new one") {
  kill_while_saving(30, false, CheckpointFormat::kTensorFlow);
}

TEST_CASE("a TensorFlow checkpoint replaces one that is damaged or lacks its shard") {
  const TemporaryFolder folder;
  const auto write = [&](int value) {
    tf::train::write_checkpoint(folder / "m", {.variables = {{"v", value}}},
                                CheckpointFormat::kTensorFlow);
    check_close(tf::train::load_checkpoint(folder / "m")->get_tensor("v"), value);
    CHECK(files_in(folder.path()) == Names{"m.data-00000-of-00001", "m.index"});
  };
  write(1);
  overwrite(folder / "m.index", "?" + tf::read_file(folder / "m.index").substr(1));
  write(2);
  fs::remove(folder / "m.data-00000-of-00001");
  write(3);
}

TEST_CASE("a large variable is saved and restored without a second copy") {
  round_trip_large_variable(int64_t{96} << 20, CheckpointFormat::kSluice);
}

TEST_CASE("so is one of 3 GB", "[.][long]") {
  round_trip_large_variable(int64_t{3} << 30,
                            GENERATE(CheckpointFormat::kSluice, CheckpointFormat::kTensorFlow));
}

TEST_CASE("a full disk or a read-only folder is an error that costs no checkpoint") {
  const TemporaryFolder folder;
  const Twins twins(10'000);
  InitializedSession sess(kOneThread);
  const Saver saver({.max_to_keep = 1,
                     .format = GENERATE(CheckpointFormat::kSluice, CheckpointFormat::kTensorFlow)});
  saver.save(sess, folder / "m");
  const Names files = files_in(folder.path());
  sess.run(twins.step);

  const bool is_full = GENERATE(true, false);
  if (!is_full) fs::permissions(folder.path(), static_cast<fs::perms>(0555));
  const int status = wait_for(start_process([&] {
    constexpr uid_t kNobody = 65534;
    const rlimit room{50'000, 50'000};
    std::signal(SIGXFSZ, SIG_IGN);
    if (is_full) setrlimit(RLIMIT_FSIZE, &room);
    if (!is_full && geteuid() == 0) tf::require(setuid(kNobody) == 0, "root can write anywhere");
    for (const char* name : {"m", "next"}) {
      const std::string error = error_of([&] { saver.save(sess, folder / name); });
      tf::require(error.starts_with("Cannot write '" + folder / name), "unexpected: ", error);
    }
  }));
  fs::permissions(folder.path(), fs::perms::owner_all);
  CHECK(status == 0);
  CHECK(files_in(folder.path()) == files);
  CHECK(Twins::check_whole(tf::train::latest_checkpoint(folder.path())) == 0);
}

TEST_CASE("a save during training is a snapshot between two steps") {
  const TemporaryFolder folder;
  const Twins twins(50'000);
  InitializedSession sess;
  const Saver saver;
  const std::jthread trainer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) sess.run(twins.step);
  });
  for (std::set<float> seen; seen.size() < 10;) {
    seen.insert(Twins::check_whole(saver.save(sess, folder / "m")));
  }
}

TEST_CASE("training resumes in another process with the same bits") {
  const TemporaryFolder folder;
  tf::set_random_seed(3);
  const tf::Variable w(tf::random_normal({40, 5}));
  const tf::Tensor x = tf::placeholder(tf::float32, {40, 5});
  const tf::Tensor loss = tf::reduce_sum(tf::square(tf::nn::dropout(w, 0.5) - x));
  const tf::Operation step = tf::train::AdamOptimizer(0.1).minimize(loss);
  const Saver saver;
  const auto train = [&](tf::Session& sess, int first, int last) {
    for (int i = first; i < last; ++i) sess.run(step, {{x, random_array(tf::float32, {40, 5}, i)}});
  };
  REQUIRE(wait_for(start_process([&] {
            InitializedSession sess(kOneThread);
            train(sess, 0, 10);
            saver.save(sess, folder / "m");
          })) == 0);

  tf::Session resumed(kOneThread);
  saver.restore(resumed, folder / "m");
  train(resumed, 10, 20);
  InitializedSession unbroken(kOneThread);
  train(unbroken, 0, 20);
  CHECK(tf::identical(resumed.run(w), unbroken.run(w)));
}

TEST_CASE("restoring every variable rewinds random streams, and restoring some does not") {
  const TemporaryFolder folder;
  const Twins twins(1);
  const tf::Tensor noise = tf::random_uniform({4}, {.seed = 1});
  InitializedSession sess;
  const std::string path = Saver().save(sess, folder / "m");
  const tf::Array first = sess.run(noise);
  Saver({twins.a}).restore(sess, path);
  CHECK_FALSE(tf::identical(sess.run(noise), first));
  Saver().restore(sess, path);
  CHECK(tf::identical(sess.run(noise), first));
}

TEST_CASE("every truncation and every flipped bit of a checkpoint is reported as damage") {
  const TemporaryFolder folder;
  const tf::Variable numbers({1.0, 2.0}, {.name = "n"});
  const tf::Variable text("text", {.name = "t"});
  tf::train::write_checkpoint(
      folder / "m",
      {{{"n", tf::Array({5, 6}).astype(tf::float32)}, {"t", "other"}}, {{"r", 9}}, "graph"});
  InitializedSession sess;
  const Saver saver;
  const std::string whole = tf::read_file(folder / "m");
  const auto check_damaged = [&](const std::string& bytes) {
    overwrite(folder / "m", bytes);
    check_error([&] { saver.restore(sess, folder / "m"); }, {"damaged"});
  };
  for (size_t size = 0; size < whole.size(); ++size) check_damaged(whole.substr(0, size));
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] ^= static_cast<char>(1 << bit % 8);
    check_damaged(flipped);
  }
  check_damaged(whole + '\0');
  check_close(sess.run(numbers), {1, 2});
}

TEST_CASE("damage to a TensorFlow checkpoint never gives a wrong value") {
  const TemporaryFolder folder;
  const std::map<std::string, tf::Array> values = {{"n", {5, 6}}, {"t", {"ab", "c"}}};
  tf::train::write_checkpoint(folder / "m", {values}, CheckpointFormat::kTensorFlow);
  const std::string path = folder / GENERATE("m.index", "m.data-00000-of-00001");
  const std::string whole = tf::read_file(path);
  // An index has padding that no checksum covers, and that nothing reads.
  const auto is_refused = [&](const std::string& bytes) {
    overwrite(path, bytes);
    return !error_of([&] {
              const auto reader = tf::train::load_checkpoint(folder / "m");
              for (const auto& [name, value] : values) {
                const tf::Array read = reader->get_tensor(name);
                CHECK(tf::identical(read, value));
              }
            }).empty();
  };
  for (size_t size = 0; size < whole.size(); ++size) CHECK(is_refused(whole.substr(0, size)));
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string flipped = whole;
    flipped[bit / 8] ^= static_cast<char>(1 << bit % 8);
    is_refused(flipped);
  }
}

TEST_CASE("each way of not being a usable checkpoint has its own message") {
  const TemporaryFolder folder;
  const auto check_file = [&](const std::string& bytes, const Names& words) {
    overwrite(folder / "m", bytes);
    check_error([&] { tf::train::load_checkpoint(folder / "m")->get_tensor("v"); }, words);
  };
  const auto header = [](uint32_t version) {
    const std::string start = "\x89SLUICE\n" + little_endian(version, 4);
    return start + little_endian(tf::kernels::crc32c(start), 4);
  };
  const auto with_index = [&](const std::string& index) {
    return header(1) + index + little_endian(index.size(), 8) +
           little_endian(tf::kernels::crc32c(index), 4);
  };
  check_error([&] { tf::train::load_checkpoint(folder / "m"); }, {folder / "m", "does not exist"});
  check_error([&] { tf::train::load_checkpoint(folder.path()); }, {"is a folder"});
  check_file("Shopping list: eggs, flour, milk", {"is not a checkpoint"});
  check_file(header(1), {"damaged"});
  check_file(header(2), {"newer version"});

  // Sound checksums around a float32 `v` whose block, and then whose shape, claims 32 GiB or more.
  check_file(with_index("\x0a\x0e\x0a\x01v\x10\x01\x22\x07\x08\x80\x80\x80\x80\x80\x01"),
             {"damaged", "more than the file holds"});
  check_file(with_index("\x0a\x10\x0a\x01v\x10\x01\x1a\x09\x12\x07\x08\x80\x80\x80\x80\x80\x01"),
             {"damaged", "has 0 bytes"});
}

TEST_CASE("an atomic file follows links, keeps permissions, and shares a folder") {
  const TemporaryFolder folder;
  tf::write_file(folder / "real", "old");
  fs::permissions(folder / "real", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", folder / "link");
  tf::AtomicFile first(folder / "link");
  {
    tf::AtomicFile abandoned(folder / "real");
    first.write("new");
    abandoned.write("lost");
  }
  CHECK(tf::read_file(folder / "real") == "old");
  first.commit();
  CHECK(tf::read_file(folder / "real") == "new");
  CHECK(fs::status(folder / "real").permissions() ==
        (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(files_in(folder.path()) == Names{"link", "real"});
}
