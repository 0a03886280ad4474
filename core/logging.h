#pragma once

#include <string>

// Messages on the standard error stream. The library's only one is a download's progress, at
// `INFO`.
namespace sluice::logging {

enum Level {
#ifndef DEBUG  // Many builds define this as a macro.
  DEBUG = 10,
#endif
  INFO = 20,
  WARN = 30,
  ERROR = 40,
  FATAL = 50,
};

/// Drops messages below `level`, in the whole process. It starts as `INFO`.
void set_verbosity(Level level);
Level get_verbosity();

/// Each writes a line, such as `WARNING: message`.
void info(const std::string& message);
void warn(const std::string& message);
void error(const std::string& message);

}  // namespace sluice::logging
