#include "sluice/distributed/communicator.h"

#include <utility>

#include "sluice/core/cpu.h"
#include "sluice/core/errors.h"

namespace sluice::mpi {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Often enough to keep a socket's buffer from running dry, and seldom enough to leave the core to
// the backward pass.
constexpr auto kPause = 200us;
// A rank that is later than this is doing something else, and may want our core for it.
constexpr auto kPollingBeforePauses = 20ms;

}  // namespace

Communicator::Communicator(std::chrono::milliseconds timeout) : timeout_(timeout) {
  MPI_Comm_dup(MPI_COMM_WORLD, &comm_);
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(comm_, &rank_);
  MPI_Comm_size(comm_, &size_);
  announcements_.resize(size_);
  if (size_ > 1) background_ = std::thread([this] { advance_in_background(); });
}

Communicator::~Communicator() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_one();
  if (background_.joinable()) background_.join();
}

void Communicator::start(Exchange exchange) {
  const auto open = [this](MPI_Comm, MPI_Request* request) {
    announce(queue_.front().activity, request);
  };
  const auto compare = [this](MPI_Comm, MPI_Request*) { require_agreement(); };
  exchange.phases.insert(exchange.phases.begin(), {open, compare});

  const std::lock_guard lock(mutex_);
  throw_if_failed();
  queue_.push_back(std::move(exchange));
  advance();
  has_work_.notify_one();
}

void Communicator::finish() {
  const std::lock_guard lock(mutex_);
  for (Clock::time_point last_news = Clock::now();;) {
    if (advance()) last_news = Clock::now();
    throw_if_failed();
    if (queue_.empty()) return;
    const auto waited = duration_cast<std::chrono::milliseconds>(Clock::now() - last_news);
    if (waited > timeout_) {
      failure_ =
          cat("rank ", rank_, " has waited ", std::chrono::duration<double>(timeout_).count(),
              " s for the others, ", queue_.front().activity,
              "; if they need longer, raise the timeout of mpi::init");
      fail<errors::DeadlineExceededError>(*failure_);
    }
    if (phases_begun_ == 1 && waited > kPollingBeforePauses) {
      std::this_thread::sleep_for(kPause);
    } else {
      std::this_thread::yield();
    }
  }
}

void Communicator::run(Exchange exchange) {
  start(std::move(exchange));
  finish();
}

void Communicator::abandon() {
  const std::lock_guard lock(mutex_);
  if (queue_.empty() || failure_) return;
  failure_ = cat("a run failed while rank ", rank_, " was ", queue_.front().activity,
                 ", so the ranks are out of step");
}

void Communicator::leave() {
  timeout_ = std::chrono::milliseconds::max();
  run({"ending its program"});
}

std::byte* Communicator::workspace(size_t bytes) {
  if (workspace_.size() < bytes) workspace_.resize(bytes);
  return workspace_.data();
}

void Communicator::throw_if_failed() const {
  if (failure_) fail<errors::FailedPreconditionError>(*failure_);
}

void Communicator::announce(const std::string& activity, MPI_Request* request) {
  Announcement& own = announcements_[rank_];
  own = {.hash = std::hash<std::string>()(activity)};
  activity.copy(own.activity.data(), own.activity.size() - 1);
  MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, announcements_.data(), sizeof own, MPI_BYTE, comm_,
                 request);
}

void Communicator::require_agreement() const {
  const Announcement& first = announcements_.front();
  for (int other = 1; other < size_; ++other) {
    require<errors::FailedPreconditionError>(
        announcements_[other].hash == first.hash, "the ranks disagree:\n  rank 0 is ",
        first.activity.data(), "\n  rank ", other, " is ", announcements_[other].activity.data(),
        "\nAll must build the same graph and take the same steps");
  }
}

bool Communicator::advance() {
  bool has_advanced = false;
  try {
    while (!failure_ && !queue_.empty()) {
      int has_ended = 0;
      MPI_Test(&request_, &has_ended, MPI_STATUS_IGNORE);
      if (has_ended == 0) break;
      has_advanced = true;
      if (const auto& phases = queue_.front().phases; phases_begun_ < phases.size()) {
        phases[phases_begun_++](comm_, &request_);
      } else {
        queue_.pop_front();
        phases_begun_ = 0;
      }
    }
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
  return has_advanced;
}

void Communicator::advance_in_background() {
  const FlushDenormals as_in_a_run;
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    advance();
    if (queue_.empty() || failure_) {
      has_work_.wait(lock);
    } else {
      has_work_.wait_for(lock, kPause);
    }
  }
}

}  // namespace sluice::mpi
