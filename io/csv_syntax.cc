#include "sluice/io/csv_syntax.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

namespace sluice::io::detail {
namespace {

bool is_line_end(char c) { return c == '\n' || c == '\r'; }

std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return {};
  return value;
}

// Takes the separators out of digits such as 1,234,567, unless they stand elsewhere.
std::optional<std::string> join_groups(const std::string& digits) {
  const size_t first = digits.find_first_of(",. '");
  if (first == std::string::npos) return digits;
  const std::vector<std::string> groups = absl::StrSplit(digits, digits[first]);
  if (first == 0 || first > 3 || digits[0] == '0') return {};
  std::string joined = groups[0];
  for (size_t i = 1; i < groups.size(); ++i) {
    if (groups[i].size() != 3) return {};
    joined += groups[i];
  }
  if (!std::ranges::all_of(joined, absl::ascii_isdigit)) return {};
  return joined;
}

}  // namespace

void CsvRows::skip_lines(int64_t count) {
  for (; count > 0 && !rest_.empty(); --count, ++next_line_) {
    rest_.remove_prefix(std::ranges::find_if(rest_, is_line_end) - rest_.begin());
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(1, rest_.size()));
  }
}

bool CsvRows::next() {
  cells_.clear();
  while (cells_.empty() && !rest_.empty()) {
    line_ = next_line_;
    // Only with a space after it, because a row of data may start with a spreadsheet's #N/A.
    const bool is_comment = rest_[0] == '#' && (rest_.size() == 1 || absl::ascii_isspace(rest_[1]));
    if (!is_comment) read_row();
    skip_lines(1);
  }
  return !cells_.empty();
}

void CsvRows::read_row() {
  while (true) {
    cells_.push_back(read_cell());
    if (rest_.empty() || is_line_end(rest_[0])) break;
    rest_.remove_prefix(1);
  }
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
}

bool CsvRows::ends_cell(char c) const {
  return c == delimiter_ || is_line_end(c) || (c == '\t' && delimiter_ == ' ');
}

void CsvRows::skip_padding() {
  while (!rest_.empty() && is_padding(rest_[0])) rest_.remove_prefix(1);
}

std::string_view CsvRows::read_cell() {
  skip_padding();
  std::optional<std::string_view> cell;
  if (rest_.starts_with('"')) cell = read_quoted_cell();
  if (!cell) {
    size_t length = 0;
    while (length < rest_.size() && !ends_cell(rest_[length])) ++length;
    cell = rest_.substr(0, length);
    rest_.remove_prefix(length);
  }
  while (!cell->empty() && is_padding(cell->front())) cell->remove_prefix(1);
  while (!cell->empty() && is_padding(cell->back())) cell->remove_suffix(1);
  return *cell;
}

// Gives nothing if the quotes don't enclose a whole cell, which is then read as it stands.
std::optional<std::string_view> CsvRows::read_quoted_cell() {
  size_t close = rest_.find('"', 1);
  while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\"")) {
    close = rest_.find('"', close + 2);
  }
  if (close == std::string_view::npos) return {};
  size_t end = close + 1;
  while (end < rest_.size() && !ends_cell(rest_[end]) && is_padding(rest_[end])) ++end;
  if (end < rest_.size() && !ends_cell(rest_[end])) return {};

  const std::string_view cell = rest_.substr(1, close - 1);
  next_line_ += std::ranges::count(cell, '\n');
  rest_.remove_prefix(end);
  return cell;
}

std::optional<double> parse_number(std::string_view cell, char decimal) {
  if (decimal == '.' || cell.find('.') == std::string_view::npos) {
    if (const auto value = parse_plain(cell)) return value;
  }
  // Spreadsheets and word processors write no-break spaces, a curly apostrophe and a real minus.
  std::string text = absl::StrReplaceAll(
      std::string(cell), {{"\u00a0", " "}, {"\u202f", " "}, {"\u2019", "'"}, {"\u2212", "-"}});
  absl::StripAsciiWhitespace(&text);
  absl::AsciiStrToLower(&text);
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;

  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.erase(0, 1);
  const size_t mark = text.find(decimal);
  std::optional<std::string> plain = join_groups(text.substr(0, mark));
  if (!plain || plain->starts_with('-')) return {};
  if (mark != std::string::npos) *plain += '.' + text.substr(mark + 1);
  return parse_plain(negative ? '-' + *plain : *plain);
}

bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

bool is_missing(std::string_view cell) {
  static constexpr std::array<std::string_view, 9> kSpellings = {
      "", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "?"};
  return std::ranges::find(kSpellings, cell) != kSpellings.end();
}

}  // namespace sluice::io::detail
