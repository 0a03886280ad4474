// NumPy's `str(array)`, with its default print options.

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <ostream>
#include <utility>

#include "sluice/core/array.h"

namespace sluice {
namespace {

constexpr int64_t kSummaryThreshold = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 75;
constexpr size_t kPrecision = 8;
constexpr int64_t kGap = -1;

// The positions that are shown along an axis, with kGap where "..." stands.
std::vector<int64_t> shown_positions(const Array& array, int axis) {
  const int64_t size = array.shape()[axis];
  const bool is_cut = array.size() > kSummaryThreshold && size > 2 * kEdgeItems;
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < size; ++i) {
    if (is_cut && i == kEdgeItems) {
      positions.push_back(kGap);
      i = size - kEdgeItems;
    }
    positions.push_back(i);
  }
  return positions;
}

template <class T>
std::vector<T> shown_elements(const Array& array) {
  std::vector<int64_t> offsets{0};
  for (int axis = 0; axis < array.rank(); ++axis) {
    std::vector<int64_t> deeper;
    for (int64_t offset : offsets) {
      for (int64_t i : shown_positions(array, axis)) {
        if (i != kGap) deeper.push_back(offset * array.shape()[axis] + i);
      }
    }
    offsets = std::move(deeper);
  }
  std::vector<T> elements;
  elements.reserve(offsets.size());
  for (int64_t offset : offsets) elements.push_back(array.data<T>()[offset]);
  return elements;
}

template <class T, class... Format>
std::string digits(T value, Format... format) {
  std::array<char, 400> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), value, format...).ptr};
}

template <class T>
std::string float_scalar(T value) {
  if (std::isnan(value)) return "nan";
  const bool is_plain = value == 0 || (std::abs(value) >= T(1e-4) && std::abs(value) < T(1e16));
  if (!is_plain) return digits(value, std::chars_format::scientific);
  const std::string text = digits(value, std::chars_format::fixed);
  return text.find('.') == std::string::npos ? text + ".0" : text;
}

// A finite number, cut at its decimal point and its exponent.
struct Decimal {
  explicit Decimal(const std::string& text) {
    const size_t exponent_at = std::min(text.find('e'), text.size());
    const size_t point = std::min(text.find('.'), exponent_at);
    whole = text.substr(0, point);
    if (point < exponent_at) fraction = text.substr(point + 1, exponent_at - point - 1);
    fraction.erase(fraction.find_last_not_of('0') + 1);
    exponent = text.substr(exponent_at);
  }

  std::string whole, fraction, exponent;
};

// Floats share one notation and line up at their decimal points.
template <class T>
std::vector<std::string> float_cells(const std::vector<T>& values) {
  T smallest = std::numeric_limits<T>::max();
  T largest = 0;
  for (T value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
  }
  const bool is_scientific = largest >= T(1e8) || smallest < T(1e-4) || largest / smallest > 1000;
  const auto format = is_scientific ? std::chars_format::scientific : std::chars_format::fixed;
  const auto decimal = [&](T value) {
    const Decimal shortest(digits(value, format));
    return shortest.fraction.size() > kPrecision ? Decimal(digits(value, format, int{kPrecision}))
                                                 : shortest;
  };
  size_t places = 0;
  size_t exponent_size = 0;
  for (T value : values) {
    const Decimal number = decimal(value);
    places = std::max(places, number.fraction.size());
    exponent_size = std::max(exponent_size, number.exponent.size());
  }
  std::vector<std::string> cells;
  for (T value : values) {
    if (!std::isfinite(value)) {
      cells.push_back(float_scalar(value));
      continue;
    }
    Decimal number = decimal(value);
    number.fraction.resize(places, is_scientific ? '0' : ' ');
    // Beside `e-100`, `e+00` becomes `e+000`.
    if (is_scientific) number.exponent.insert(2, exponent_size - number.exponent.size(), '0');
    cells.push_back(number.whole + "." + number.fraction + number.exponent);
  }
  return cells;
}

// The text of each shown element, in order.
std::vector<std::string> cells_of(const Array& array) {
  const bool is_scalar = array.rank() == 0;
  std::vector<std::string> cells;
  if (array.dtype() == string) {
    for (std::string_view text : shown_elements<std::string_view>(array)) {
      cells.push_back(is_scalar ? std::string(text) : "'" + std::string(text) + "'");
    }
    return cells;
  }
  visit_numbers_and_bool(array.dtype(), [&]<class T>() {
    const std::vector<T> values = shown_elements<T>(array);
    if constexpr (std::is_floating_point_v<T>) {
      cells = is_scalar ? std::vector{float_scalar(values[0])} : float_cells(values);
    } else if constexpr (std::is_same_v<T, bool>) {
      for (bool value : values) cells.emplace_back(!value ? "False" : is_scalar ? "True" : " True");
    } else {
      for (T value : values) cells.push_back(std::to_string(value));
    }
  });
  size_t width = 0;
  for (const std::string& cell : cells) width = std::max(width, cell.size());
  for (std::string& cell : cells) cell.insert(0, width - cell.size(), ' ');
  return cells;
}

class Printer {
 public:
  explicit Printer(const Array& array) : array_(array), cells_(cells_of(array)) {}

  std::string text() && {
    if (array_.rank() == 0) return cells_[0];
    write_axis(0);
    return std::move(text_);
  }

 private:
  void write_axis(int axis) {
    const int inner_axes = array_.rank() - axis - 1;
    bool is_first = true;
    text_ += '[';
    for (int64_t position : shown_positions(array_, axis)) {
      const std::string cell = position == kGap ? "..." : inner_axes == 0 ? cells_[next_++] : "";
      if (!std::exchange(is_first, false)) {
        const size_t column = text_.size() - (text_.rfind('\n') + 1);
        if (inner_axes == 0 && column + 1 + cell.size() + array_.rank() <= kLineWidth) {
          text_ += ' ';
        } else {
          if (inner_axes == 0) text_.erase(text_.find_last_not_of(' ') + 1);
          text_.append(std::max(inner_axes, 1), '\n').append(axis + 1, ' ');
        }
      }
      text_ += cell;
      if (inner_axes > 0 && position != kGap) write_axis(axis + 1);
    }
    text_ += ']';
  }

  const Array& array_;
  std::vector<std::string> cells_;
  size_t next_ = 0;
  std::string text_;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Array& array) {
  if (!array.has_value()) return out << "None";
  if (array.dtype() == resource) return out << "<resource>";
  return out << (array.size() == 0 ? "[]" : Printer(array).text());
}

}  // namespace sluice
