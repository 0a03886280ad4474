#include "sluice/graph/kernel.h"

namespace sluice {

std::atomic<int64_t>& Counters::operator[](const std::string& name) {
  const std::lock_guard lock(mutex_);
  return counters_[name];
}

std::map<std::string, int64_t> Counters::values() const {
  const std::lock_guard lock(mutex_);
  return {counters_.begin(), counters_.end()};
}

const Array& Binding::value(int i) const {
  require<errors::InternalError>(peek(i) != nullptr, "the kernel needs the value of input ", i,
                                 ", which the op's inference didn't ask for");
  return *peek(i);
}

std::atomic<int64_t>& Binding::counter(std::string_view suffix) const {
  require<errors::InternalError>(device_.counters != nullptr && origin_ != nullptr,
                                 "only a stateful op in a session has a counter");
  return (*device_.counters)[cat(origin_->name, suffix)];
}

}  // namespace sluice
