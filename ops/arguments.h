#pragma once

#include <string_view>

#include "sluice/core/errors.h"
#include "sluice/graph/input.h"

// Checks that a public function makes itself, where no op's inference would.
namespace sluice {

/// `require`, with the user's file and line after the message.
template <class... Parts>
void require_of_call(bool holds, const Parts&... parts) {
  if (!holds) fail(parts..., made_here());
}

/// Whichever spelling of a keyword was given. Throws if both were.
inline const Input& either(const Input& current, const Input& old, std::string_view names) {
  require_of_call(!current.is_given() || !old.is_given(), "give only one of ", names);
  return old.is_given() ? old : current;
}

}  // namespace sluice
