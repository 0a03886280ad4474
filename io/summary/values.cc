#include "sluice/io/summary/values.h"

#include <png.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <vector>

#include "sluice/core/errors.h"
#include "sluice/proto/events.pb.h"

namespace sluice::summary::detail {
namespace {

// TensorFlow's buckets: each is a tenth wider than the one before it, either way from zero.
std::vector<double> make_bucket_limits() {
  std::vector<double> positive = {1e-12};
  while (positive.back() * 1.1 < 1e20) positive.push_back(positive.back() * 1.1);
  positive.push_back(DBL_MAX);
  std::vector<double> limits(positive.size() + 1);
  std::transform(positive.rbegin(), positive.rend(), limits.begin(), std::negate());
  limits.insert(limits.end(), positive.begin(), positive.end());
  return limits;
}

// A double's sign, exponent and first four bits of fraction narrow it down to two buckets.
class Buckets {
 public:
  Buckets() : limits(make_bucket_limits()), first_(size_t{1} << (64 - kDroppedBits)) {
    for (uint64_t key = 0; key < first_.size(); ++key) {
      const double lowest = std::min(std::bit_cast<double>(key << kDroppedBits),
                                     std::bit_cast<double>(((key + 1) << kDroppedBits) - 1));
      first_[key] = std::upper_bound(limits.begin(), limits.end() - 1, lowest) - limits.begin();
    }
  }

  size_t index_of(double value) const {
    const size_t first = first_[std::bit_cast<uint64_t>(value) >> kDroppedBits];
    return std::min(first + (value >= limits[first] ? 1 : 0), limits.size() - 1);
  }

  const std::vector<double> limits;

 private:
  static constexpr int kDroppedBits = 48;

  std::vector<uint16_t> first_;
};

Array to_bytes(const Array& pixels) {
  if (pixels.dtype() == uint8) return pixels;
  const Array floats = pixels.astype(float32);
  const std::span<const float> values = floats.span<float>();
  float low = 0;
  float high = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const float largest = std::max(high, -low);
  const float scale = largest < 1e-6F ? 0 : (low < 0 ? 127.0F : 255.0F) / largest;
  const float zero = low < 0 ? 128 : 0;

  Array result = Array::empty(uint8, pixels.shape());
  uint8_t* bytes = result.data<uint8_t>();
  const size_t channels = pixels.shape()[2];
  for (size_t at = 0; at < values.size(); at += channels) {
    const auto pixel = values.subspan(at, channels);
    const bool finite =
        std::ranges::all_of(pixel, [](float value) { return std::isfinite(value); });
    for (size_t c = 0; c < channels; ++c) {
      const float red = c == 0 || c == 3 ? 255 : 0;
      bytes[at + c] =
          static_cast<uint8_t>(finite ? std::min(pixel[c] * scale + zero, 255.0F) : red);
    }
  }
  return result;
}

std::string encode_png(const Array& bytes) {
  const int64_t channels = bytes.shape()[2];
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = bytes.shape()[0];
  png.width = bytes.shape()[1];
  png.format = channels == 1 ? PNG_FORMAT_GRAY : channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  const int written =
      png_image_write_to_memory(&png, file.data(), &size, 0, bytes.bytes(), 0, nullptr);
  require(written != 0, "can't make a PNG of shape ", bytes.shape(), ": ", png.message);
  file.resize(size);
  return file;
}

proto::Summary::Value& add_value(proto::Summary& summary, std::string_view tag) {
  proto::Summary::Value& value = *summary.add_value();
  value.set_tag(std::string(tag));
  return value;
}

}  // namespace

std::string encode_scalar(std::string_view tag, double value) {
  proto::Summary summary;
  add_value(summary, tag).set_simple_value(static_cast<float>(value));
  return summary.SerializeAsString();
}

std::string encode_histogram(std::string_view tag, const Array& values) {
  static const Buckets buckets;
  const std::vector<double>& limits = buckets.limits;
  std::vector<double> counts(limits.size());
  double low = DBL_MAX;
  double high = -DBL_MAX;
  double sum = 0;
  double sum_squares = 0;
  const Array doubles = values.astype(float64);
  for (const double value : doubles.span<double>()) {
    require(std::isfinite(value), "the histogram '", tag, "' was given ", value);
    ++counts[buckets.index_of(value)];
    low = std::min(low, value);
    high = std::max(high, value);
    sum += value;
    sum_squares += value * value;
  }

  proto::Summary summary;
  proto::HistogramProto& histogram = *add_value(summary, tag).mutable_histo();
  histogram.set_min(low);
  histogram.set_max(high);
  histogram.set_num(static_cast<double>(values.size()));
  histogram.set_sum(sum);
  histogram.set_sum_squares(sum_squares);
  for (size_t i = 0; i < counts.size(); ++i) {
    // A run of empty buckets is written as its last one.
    if (counts[i] == 0 && i + 1 < counts.size() && counts[i + 1] == 0) continue;
    histogram.add_bucket_limit(limits[i]);
    histogram.add_bucket(counts[i]);
  }
  return summary.SerializeAsString();
}

std::string encode_image(std::string_view tag, const Array& pixels) {
  proto::Summary summary;
  proto::Summary::Image& image = *add_value(summary, tag).mutable_image();
  image.set_height(static_cast<int32_t>(pixels.shape()[0]));
  image.set_width(static_cast<int32_t>(pixels.shape()[1]));
  image.set_colorspace(static_cast<int32_t>(pixels.shape()[2]));
  image.set_encoded_image_string(encode_png(to_bytes(pixels)));
  return summary.SerializeAsString();
}

}  // namespace sluice::summary::detail
