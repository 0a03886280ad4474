#include "sluice/core/logging.h"

#include <atomic>
#include <iostream>

namespace sluice::logging {
namespace {

std::atomic<Level> verbosity = INFO;

void write(Level level, const char* label, const std::string& message) {
  if (level >= verbosity) std::cerr << label + message + '\n';
}

}  // namespace

void set_verbosity(Level level) { verbosity = level; }

Level get_verbosity() { return verbosity; }

void info(const std::string& message) { write(INFO, "INFO: ", message); }

void warn(const std::string& message) { write(WARN, "WARNING: ", message); }

void error(const std::string& message) { write(ERROR, "ERROR: ", message); }

}  // namespace sluice::logging
