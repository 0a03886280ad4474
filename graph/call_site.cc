#include "sluice/graph/call_site.h"

#include <filesystem>

#include "sluice/core/text.h"

namespace sluice {
namespace {

thread_local SourceLine latest_call;

}  // namespace

std::string SourceLine::made_at() const {
  if (number == 0) return "";
  return cat(" (made at ", std::filesystem::path(file).filename().string(), ":", number, ")");
}

void CallSite::note(SourceLine where) { latest_call = where; }

SourceLine CallSite::latest() { return latest_call; }

}  // namespace sluice
