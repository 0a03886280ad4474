#include "sluice/graph/runner.h"

#include <algorithm>
#include <vector>

#include "sluice/core/errors.h"

namespace sluice {
namespace {

thread_local std::vector<Runner*> default_sessions;

}  // namespace

Scope Runner::as_default() {
  default_sessions.push_back(this);
  // Interactive sessions need not end in the opposite order to that in which they began.
  return Scope([this] {
    const auto latest = std::find(default_sessions.rbegin(), default_sessions.rend(), this);
    if (latest != default_sessions.rend()) default_sessions.erase(std::next(latest).base());
  });
}

Runner& get_default_session() {
  require<errors::FailedPreconditionError>(
      !default_sessions.empty(),
      "there is no default session: use an InteractiveSession, or keep `sess.as_default()` in a "
      "variable");
  return *default_sessions.back();
}

}  // namespace sluice
