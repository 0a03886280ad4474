// Joining and leaving the job.

#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "sluice/core/errors.h"
#include "sluice/core/workers.h"
#include "sluice/distributed/communicator.h"
#include "sluice/distributed/mpi.h"
#include "sluice/distributed/ops.h"

namespace sluice::mpi {
namespace {

struct Job {
  Communicator communicator;
  bool owns_mpi = false;
  int local_rank = 0;
  int local_size = 1;
};

std::unique_ptr<Job>& current_job() {
  static std::unique_ptr<Job> job;
  return job;
}

Job& job() {
  require<errors::FailedPreconditionError>(current_job() != nullptr, "call mpi::init first");
  return *current_job();
}

// Says whether this call started it.
bool start_mpi() {
  int was_started = 0;
  int has_ended = 0;
  MPI_Initialized(&was_started);
  MPI_Finalized(&has_ended);
  require<errors::FailedPreconditionError>(has_ended == 0,
                                           "MPI can't start again once it has ended");
  int level = 0;
  if (was_started != 0) {
    MPI_Query_thread(&level);
  } else {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  }
  require<errors::FailedPreconditionError>(
      level >= MPI_THREAD_SERIALIZED, "MPI must be started with MPI_THREAD_SERIALIZED or more");
  return was_started == 0;
}

// `mpirun` may give each rank cores of its own, bind several to one socket, or bind none.
int ranks_on_my_cores(MPI_Comm host, int local_size) {
  cpu_set_t mine{};
  sched_getaffinity(0, sizeof mine, &mine);
  std::vector<cpu_set_t> all(local_size);
  MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, host);
  return static_cast<int>(std::ranges::count_if(all, [&](cpu_set_t theirs) {
    CPU_AND(&theirs, &theirs, &mine);
    return CPU_COUNT(&theirs) > 0;
  }));
}

}  // namespace

Communicator& communicator() { return job().communicator; }

void init(const InitOptions& options) {
  if (current_job() != nullptr) return;
  require(options.timeout.count() > 0, "the timeout must be positive, not ",
          options.timeout.count(), " ms");
  const bool owns_mpi = start_mpi();
  // NOLINTNEXTLINE(modernize-make-unique): a communicator can't be moved into place.
  current_job().reset(new Job{Communicator(options.timeout), owns_mpi});
  std::atexit(shutdown);
  register_collective_ops();

  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &job().local_rank);
  MPI_Comm_size(host, &job().local_size);
  share_cores(ranks_on_my_cores(host, local_size()));
  MPI_Comm_free(&host);
}

void shutdown() {
  const std::unique_ptr<Job> ending = std::move(current_job());
  int has_ended = 0;
  MPI_Finalized(&has_ended);
  if (ending == nullptr || has_ended != 0) return;
  try {
    ending->communicator.leave();
  } catch (const std::exception& error) {
    // MPI_Finalize would wait for ranks that may never call it.
    std::fprintf(stderr, "sluice: rank %d ends the job: %s\n", ending->communicator.rank(),
                 error.what());
    std::fflush(nullptr);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  if (ending->owns_mpi) MPI_Finalize();
}

int rank() { return communicator().rank(); }
int size() { return communicator().size(); }
int local_rank() { return job().local_rank; }
int local_size() { return job().local_size; }

}  // namespace sluice::mpi
