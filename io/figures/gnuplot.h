#pragma once

#include <string>
#include <string_view>

namespace sluice::plot::detail {

/// A gnuplot string that stands for exactly `text`, whatever that holds.
std::string literal(std::string_view text);

}  // namespace sluice::plot::detail
