// Each case is a job of its own. CMakeLists.txt says how it must end.

#include <csignal>
#include <thread>

#include "sluice/distributed/mpi.h"
#include "sluice/ops/array.h"
#include "sluice/ops/basic.h"
#include "sluice/ops/host.h"
#include "sluice/ops/math.h"
#include "sluice/ops/random.h"
#include "sluice/ops/reductions.h"
#include "sluice/ops/train/optimizers.h"
#include "sluice/session/saving/saver.h"
#include "support/testing.h"

namespace {

namespace mpi = tf::mpi;
using namespace std::chrono_literals;

struct Job {
  explicit Job(int64_t width = 3, bool has_tanh = false) {
    tf::set_random_seed(mpi::rank());
    w = tf::Variable(tf::random_normal({width}), {.name = "w"});
    const tf::Tensor error = w - tf::random_normal({width});
    const tf::Tensor loss = tf::reduce_sum(has_tanh ? tf::tanh(error) : tf::square(error));
    step = mpi::DistributedOptimizer(tf::train::AdamOptimizer(0.1))
               .minimize(loss, {.global_step = steps_taken});
  }

  void initialize() {
    session.run(tf::global_variables_initializer());
    mpi::broadcast_global_variables(session);
  }
  void train_until(int last) {
    while (session.run(steps_taken).item<int>() < last) session.run(step);
  }

  tf::Variable steps_taken{0, {.trainable = false}};
  tf::Variable w;
  tf::Operation step;
  tf::Session session;
};

constexpr const char* kCheckpoints = "dead_job";

}  // namespace

TEST_CASE("a variable has another shape on one rank", "[.][other_shape]") {
  mpi::init();
  Job(3 + mpi::rank()).initialize();
}

TEST_CASE("one rank has another op", "[.][other_op]") {
  mpi::init();
  Job job(3, mpi::rank() == 1);
  job.initialize();
  job.train_until(1);
}

TEST_CASE("one rank takes fewer steps", "[.][early_exit]") {
  mpi::init();
  Job job;
  job.initialize();
  job.train_until(3 - mpi::rank());
}

TEST_CASE("one rank stalls", "[.][stall]") {
  mpi::init({.timeout = 200ms});
  if (mpi::rank() == 1) std::this_thread::sleep_for(1h);
  Job().initialize();
}

TEST_CASE("a run fails with an exchange under way", "[.][failed_run]") {
  mpi::init();
  if (mpi::rank() == 0) std::this_thread::sleep_for(1h);
  // The gradient of `late` needs a row that doesn't exist, and that of `early` has left by then.
  const tf::Variable early(1.0);
  const tf::Variable late(1.0);
  const tf::Tensor row = tf::placeholder(tf::int32, {});
  const tf::Tensor fine = early * 2;
  const tf::Tensor faulty = tf::gather(tf::host::full({2}, 1), row);
  const tf::Operation step =
      mpi::DistributedOptimizer(tf::train::GradientDescentOptimizer(0.1), {.fusion_bytes = 1})
          .apply_gradients({{fine, early}, {faulty, late}});
  tf::Session session;
  session.run(tf::global_variables_initializer());
  session.run(step, {{row, 5}});
}

TEST_CASE("a rank dies after a checkpoint", "[.][death]") {
  mpi::init();
  Job job;
  job.initialize();
  job.train_until(5);
  if (mpi::rank() == 0) {
    std::filesystem::remove_all(kCheckpoints);
    std::filesystem::create_directory(kCheckpoints);
    tf::train::Saver().save(job.session, tf::cat(kCheckpoints, "/model"), job.steps_taken);
  }
  job.train_until(7);
  if (mpi::rank() == 1) std::raise(SIGKILL);
  job.train_until(10);
}

TEST_CASE("the next job goes on as if nothing had happened", "[.][resume]") {
  mpi::init();
  Job resumed;
  if (mpi::rank() == 0)
    tf::train::Saver().restore(resumed.session, tf::train::latest_checkpoint(kCheckpoints));
  mpi::broadcast_global_variables(resumed.session);
  CHECK(resumed.session.run(resumed.steps_taken).item<int>() == 5);
  resumed.train_until(10);

  tf::reset_default_graph();
  Job undisturbed;
  undisturbed.initialize();
  undisturbed.train_until(10);
  CHECK(tf::identical(resumed.session.run(resumed.w), undisturbed.session.run(undisturbed.w)));
}
