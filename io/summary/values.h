#pragma once

#include <string>
#include <string_view>

#include "sluice/core/array.h"

// Each gives a serialized `proto::Summary`. Joining those end to end merges them.
namespace sluice::summary::detail {

std::string encode_scalar(std::string_view tag, double value);
std::string encode_histogram(std::string_view tag, const Array& values);
/// `pixels` is [height, width, channels].
std::string encode_image(std::string_view tag, const Array& pixels);

}  // namespace sluice::summary::detail
