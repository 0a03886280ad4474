#pragma once

#include <string>

namespace sluice {

/// The library's version, such as "0.1.0": Python's `tf.__version__`.
std::string version();

}  // namespace sluice
