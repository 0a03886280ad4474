#include "sluice/graph/call_site.h"

namespace sluice {
namespace {

thread_local SourceLine latest_call;

}  // namespace

void CallSite::note(SourceLine where) { latest_call = where; }

SourceLine CallSite::latest() { return latest_call; }

}  // namespace sluice
