#pragma once

#include <mpi.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace sluice::mpi {

/// Something that all ranks do together.
struct Exchange {
  /// Works on memory, and may begin one non-blocking collective, which ends before the next phase.
  using Phase = std::function<void(MPI_Comm, MPI_Request*)>;

  /// Reads well after "rank 1 is", and differs between any two exchanges that must not meet.
  std::string activity;
  std::vector<Phase> phases{};
};

/// Carries out exchanges one at a time, in the order in which they were started.
///
/// The ranks compare activities before each, so a disagreement gives an error instead of a hang or
/// a wrong sum. MPI moves data only inside its calls, so a thread keeps calling while the rank
/// computes. After an error nothing moves any more, and every call throws it again.
class Communicator {
 public:
  explicit Communicator(std::chrono::milliseconds timeout);
  ~Communicator();

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// The exchange's memory must stay valid until `finish` or `abandon` returns.
  void start(Exchange exchange);
  /// Waits for all exchanges that have been started.
  void finish();
  void run(Exchange exchange);
  /// Gives up, for good, if any exchange is unfinished.
  void abandon();
  /// Waits, for however long it takes, until all ranks call this.
  void leave();

  /// Memory for the exchange in progress; only phases may ask for it.
  std::byte* workspace(size_t bytes);

 private:
  struct Announcement {
    size_t hash = 0;
    std::array<char, 248> activity{};
  };

  void throw_if_failed() const;
  void announce(const std::string& activity, MPI_Request* request);
  void require_agreement() const;
  /// Does what can be done without waiting, and says whether a phase ended.
  bool advance();
  void advance_in_background();

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::chrono::milliseconds timeout_;
  std::deque<Exchange> queue_;
  // How far the first of the queue has come.
  size_t phases_begun_ = 0;
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::vector<Announcement> announcements_;
  std::vector<std::byte> workspace_;
  std::optional<std::string> failure_;
  bool is_stopping_ = false;
  std::thread background_;
};

/// The job's communicator. Throws unless `init` has been called.
Communicator& communicator();

}  // namespace sluice::mpi
