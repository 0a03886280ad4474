#include "sluice/distributed/exchanges.h"

#include <algorithm>
#include <climits>
#include <memory>
#include <numeric>
#include <utility>

#include "sluice/core/errors.h"
#include "sluice/core/workers.h"

namespace sluice::mpi {
namespace {

int mpi_count(int64_t count, const char* unit) {
  require<errors::ResourceExhaustedError>(count <= INT_MAX, "MPI moves at most ", INT_MAX, " ",
                                          unit, " at once, not ", count);
  return static_cast<int>(count);
}

// Each rank collects everyone's part of one share of the buffer, averages it and hands it round.
// That moves as few bytes as a ring does. Unlike MPI_Iallreduce, it promises all ranks the same
// bits, since each element is summed in one place, and it allocates no buffer for each call.
template <class T>
class Averaging {
 public:
  explicit Averaging(std::vector<std::span<std::byte>> pieces) : pieces_(std::move(pieces)) {
    int64_t bytes = 0;
    for (const auto& piece : pieces_) bytes += std::ssize(piece);
    count_ = mpi_count(bytes / static_cast<int64_t>(sizeof(T)), "numbers");
    for (int owner = 0; owner < ranks_; ++owner) {
      const Range share = Range::share(count_, owner, ranks_);
      starts_.push_back(static_cast<int>(share.begin));
      sizes_.push_back(static_cast<int>(share.size()));
    }
    for (int other = 0; other < ranks_; ++other) {
      sent_sizes_.push_back(other == rank_ ? 0 : sizes_[other]);
      received_sizes_.push_back(other == rank_ ? 0 : sizes_[rank_]);
      received_starts_.push_back((other - (other > rank_ ? 1 : 0)) * sizes_[rank_]);
    }
  }

  void send_parts(MPI_Comm comm, MPI_Request* request) {
    const size_t received = static_cast<size_t>(ranks_ - 1) * sizes_[rank_];
    received_ = reinterpret_cast<T*>(
        communicator_.workspace((received + (is_packed() ? count_ : 0)) * sizeof(T)));
    buffer_ = is_packed() ? received_ + received : reinterpret_cast<T*>(pieces_[0].data());
    if (is_packed()) {
      auto* end = reinterpret_cast<std::byte*>(buffer_);
      for (const auto& piece : pieces_) end = std::ranges::copy(piece, end).out;
    }
    MPI_Ialltoallv(buffer_, sent_sizes_.data(), starts_.data(), type(), received_,
                   received_sizes_.data(), received_starts_.data(), type(), comm, request);
  }

  void send_mean(MPI_Comm comm, MPI_Request* request) {
    T* own = buffer_ + starts_[rank_];
    const int64_t size = sizes_[rank_];
    for (int other = 1; other < ranks_; ++other) {
      const T* theirs = received_ + (other - 1) * size;
      const T scale = other == ranks_ - 1 ? T{1} / static_cast<T>(ranks_) : T{1};
      for (int64_t i = 0; i < size; ++i) own[i] = (own[i] + theirs[i]) * scale;
    }
    MPI_Iallgatherv(MPI_IN_PLACE, 0, type(), buffer_, sizes_.data(), starts_.data(), type(), comm,
                    request);
  }

  void unpack() const {
    if (!is_packed()) return;
    const auto* next = reinterpret_cast<const std::byte*>(buffer_);
    for (const auto& piece : pieces_)
      next = std::ranges::copy_n(next, std::ssize(piece), piece.data()).in;
  }

 private:
  static MPI_Datatype type() { return std::same_as<T, float> ? MPI_FLOAT : MPI_DOUBLE; }
  bool is_packed() const { return pieces_.size() != 1; }

  Communicator& communicator_ = communicator();
  int rank_ = communicator_.rank();
  int ranks_ = communicator_.size();
  std::vector<std::span<std::byte>> pieces_;
  int count_ = 0;
  // One entry for each rank.
  std::vector<int> starts_;
  std::vector<int> sizes_;
  std::vector<int> sent_sizes_;
  std::vector<int> received_starts_;
  std::vector<int> received_sizes_;
  T* buffer_ = nullptr;
  T* received_ = nullptr;
};

template <class T>
std::vector<Exchange::Phase> averaging_phases(std::vector<std::span<std::byte>> pieces) {
  const auto state = std::make_shared<Averaging<T>>(std::move(pieces));
  return {std::bind_front(&Averaging<T>::send_parts, state),
          std::bind_front(&Averaging<T>::send_mean, state),
          [state](MPI_Comm, MPI_Request*) { state->unpack(); }};
}

void broadcast_bytes(const std::string& activity, std::span<std::byte> bytes, int root_rank) {
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  Exchange exchange{activity};
  for (size_t at = 0; at < bytes.size(); at += kMostAtOnce) {
    const auto part = bytes.subspan(at, std::min(kMostAtOnce, bytes.size() - at));
    exchange.phases.emplace_back([=](MPI_Comm comm, MPI_Request* request) {
      MPI_Ibcast(part.data(), static_cast<int>(part.size()), MPI_BYTE, root_rank, comm, request);
    });
  }
  communicator().run(std::move(exchange));
}

template <class T>
void broadcast_object(const std::string& activity, T& object, int root_rank) {
  static_assert(std::is_trivially_copyable_v<T>);
  broadcast_bytes(activity, std::as_writable_bytes(std::span(&object, 1)), root_rank);
}

}  // namespace

Exchange averaging(std::string activity, DType dtype, std::vector<std::span<std::byte>> pieces) {
  return {std::move(activity), dtype == float32 ? averaging_phases<float>(std::move(pieces))
                                                : averaging_phases<double>(std::move(pieces))};
}

Array gather_rows(const std::string& activity, const Array& rows) {
  const int64_t own_rows = rows.shape()[0];
  const Shape row = rows.shape().slice(1);
  std::vector<int64_t> counts(communicator().size());
  std::vector<int> starts;
  std::vector<int> sizes;
  Array all;
  const auto send_count = [&](MPI_Comm comm, MPI_Request* request) {
    MPI_Iallgather(&own_rows, 1, MPI_INT64_T, counts.data(), 1, MPI_INT64_T, comm, request);
  };
  const auto send_rows = [&](MPI_Comm comm, MPI_Request* request) {
    const int64_t row_bytes = row.num_elements() * static_cast<int64_t>(rows.dtype().size());
    int64_t total = 0;
    for (const int64_t count : counts) {
      starts.push_back(mpi_count(total * row_bytes, "bytes"));
      sizes.push_back(mpi_count(count * row_bytes, "bytes"));
      total += count;
    }
    all = Array::empty(rows.dtype(), Shape{total}.concatenate(row));
    MPI_Iallgatherv(rows.bytes(), static_cast<int>(rows.nbytes()), MPI_BYTE, all.bytes(),
                    sizes.data(), starts.data(), MPI_BYTE, comm, request);
  };
  communicator().run({cat(activity, ", rows of ", rows.dtype(), row), {send_count, send_rows}});
  return all;
}

Array broadcast_array(const std::string& activity, const Array& value, int root_rank) {
  require(root_rank >= 0 && root_rank < communicator().size(), "there is no rank ", root_rank,
          " among ", communicator().size());
  const std::string sending = cat(activity, " from rank ", root_rank);
  const bool is_root = communicator().rank() == root_rank;
  struct {
    DType dtype;
    Shape shape;
  } form{value.dtype(), value.shape()};
  broadcast_object(sending, form, root_rank);
  if (!form.dtype.is_valid()) return {};

  if (form.dtype != string) {
    Array result = is_root ? value : Array::empty(form.dtype, form.shape);
    broadcast_bytes(sending, {result.bytes(), result.nbytes()}, root_rank);
    return result;
  }
  std::vector<std::string> texts = is_root ? value.to_vector<std::string>()
                                           : std::vector<std::string>(form.shape.num_elements());
  for (std::string& text : texts) {
    size_t length = text.size();
    broadcast_object(sending, length, root_rank);
    text.resize(length);
    broadcast_bytes(sending, std::as_writable_bytes(std::span(text)), root_rank);
  }
  return Array(texts, form.shape);
}

}  // namespace sluice::mpi
