#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "sluice/core/text.h"

namespace sluice {
namespace errors {

/// The base of every exception that Sluice throws. The kinds below are those of `tf.errors`.
class OpError : public std::exception {
 public:
  explicit OpError(std::string message) : message_(std::move(message)) {}

  const char* what() const noexcept override { return message_.c_str(); }
  const std::string& message() const { return message_; }

  /// Lets a caller that knows more (the op, the file) say so, and then `throw;` the same error.
  void add_context(std::string_view before, std::string_view after = {}) {
    message_.insert(0, before).append(after);
  }

 private:
  std::string message_;
};

// clang-format off
struct AlreadyExistsError : OpError { using OpError::OpError; };
struct DataLossError : OpError { using OpError::OpError; };
struct DeadlineExceededError : OpError { using OpError::OpError; };
struct FailedPreconditionError : OpError { using OpError::OpError; };
struct InternalError : OpError { using OpError::OpError; };
struct InvalidArgumentError : OpError { using OpError::OpError; };
struct NotFoundError : OpError { using OpError::OpError; };
struct OutOfRangeError : OpError { using OpError::OpError; };
struct PermissionDeniedError : OpError { using OpError::OpError; };
struct ResourceExhaustedError : OpError { using OpError::OpError; };
struct UnavailableError : OpError { using OpError::OpError; };
struct UnimplementedError : OpError { using OpError::OpError; };
// clang-format on

}  // namespace errors

/// Throws `Error` with the parts as its message.
template <class Error = errors::InvalidArgumentError, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  // Decaying string literals lets messages of different lengths share one instantiation.
  throw Error(cat<std::decay_t<const Parts>...>(parts...));
}

/// Throws `Error` unless `holds`. The parts are evaluated either way, so keep them cheap.
template <class Error = errors::InvalidArgumentError, class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]] {
    fail<Error>(parts...);
  }
}

}  // namespace sluice
