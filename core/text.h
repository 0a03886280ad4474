#pragma once

#include <locale>
#include <sstream>
#include <string>

namespace sluice {

/// Joins anything that prints (shapes, dtypes, arrays, numbers), the same in every locale.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return std::move(text).str();
}

}  // namespace sluice
