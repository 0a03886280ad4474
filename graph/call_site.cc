#include "sluice/graph/call_site.h"

namespace sluice {
namespace {

thread_local std::source_location latest_call;

}  // namespace

void CallSite::note(std::source_location where) { latest_call = where; }

std::source_location CallSite::latest() { return latest_call; }

}  // namespace sluice
