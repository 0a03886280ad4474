#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// The rows, cells and numbers of a CSV file.
namespace sluice::io::detail {

/// Walks over the rows of a text, past blank rows and `# comments`. A copy keeps the position.
class CsvRows {
 public:
  CsvRows(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  void skip_lines(int64_t count);
  /// Moves to the next row, if there is one.
  bool next();

  /// Without the spaces and quotes around them, and without the empty ones at the row's end.
  const std::vector<std::string_view>& cells() const { return cells_; }
  /// Where the row starts, counted from 1.
  int64_t line() const { return line_; }
  char delimiter() const { return delimiter_; }

 private:
  void read_row();
  std::string_view read_cell();
  std::optional<std::string_view> read_quoted_cell();
  bool is_padding(char c) const { return c == ' ' || (c == '\t' && delimiter_ != '\t'); }
  bool ends_cell(char c) const;
  void skip_padding();

  std::string_view rest_;
  char delimiter_;
  std::vector<std::string_view> cells_;
  int64_t line_ = 0;
  int64_t next_line_ = 1;
};

/// Reads `-1.5e3`, `nan`, `TRUE`, or digits in groups of three such as `1,234.5` and `1 234,5`.
std::optional<double> parse_number(std::string_view cell, char decimal);

/// Whether the cell is a number under either decimal mark.
bool is_number(std::string_view cell);

/// Whether the cell is empty, or one of the ways in which programs write "no value".
bool is_missing(std::string_view cell);

}  // namespace sluice::io::detail
