#pragma once

#include <string>

namespace sluice {

/// A line of the user's program; 0 if there is none.
struct SourceLine {
  /// ` (made at train.cc:12)`, or nothing.
  std::string made_at() const;

  const char* file = "";
  int number = 0;
};

/// Notes the user's file and line, for the nodes that the call makes and the errors it throws.
///
/// Every `Input` does this, so only a function that takes none ends in `CallSite = {}`.
/// The library's own calls note nothing, which leaves the user's line in place.
struct CallSite {
#ifdef SLUICE_BUILDING_LIBRARY
  CallSite() = default;
#else
  // Not `std::source_location`: inside a braced list, GCC 16 leaves its `current()` as a call that
  // doesn't link.
  CallSite(SourceLine where = {__builtin_FILE(), __builtin_LINE()}) { note(where); }
#endif

  static void note(SourceLine where);
  /// The last line noted on this thread.
  static SourceLine latest();
};

/// The user's latest line, for the end of an error's message.
inline std::string made_here() { return CallSite::latest().made_at(); }

}  // namespace sluice
