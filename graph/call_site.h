#pragma once

#include <source_location>

namespace sluice {

/// Notes the user's file and line, for the nodes that the call makes and the errors it throws.
///
/// Every `Input` does this, so only a function that takes none ends in `CallSite = {}`.
/// The library's own calls note nothing, which leaves the user's line in place.
struct CallSite {
#ifdef SLUICE_BUILDING_LIBRARY
  CallSite() = default;
#else
  CallSite(std::source_location where = std::source_location::current()) { note(where); }
#endif

  static void note(std::source_location where);
  /// The last line noted on this thread.
  static std::source_location latest();
};

}  // namespace sluice
