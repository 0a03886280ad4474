#include "sluice/io/csv.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "sluice/io/csv_syntax.h"
#include "sluice/io/reading.h"
#include "sluice/ops/host.h"

namespace sluice::io {
namespace {

using detail::CsvRows;
using detail::parse_number;

int64_t count_numbers(const CsvRows& rows) {
  return std::ranges::count_if(rows.cells(), detail::is_number);
}

// The delimiter that cuts the most numbers out of the first rows. A comma comes after those that
// are used with decimal commas, and wins only with more.
char guess_delimiter(std::string_view text, int64_t skipped) {
  constexpr int kSampledRows = 20;
  char best = ',';
  int64_t most = 0;
  for (const char delimiter : {'\t', ';', '|', ',', ' '}) {
    CsvRows rows(text, delimiter);
    rows.skip_lines(skipped);
    int64_t numbers = 0;
    for (int row = 0; row < kSampledRows && rows.next(); ++row) {
      if (rows.cells().size() > 1) numbers += count_numbers(rows);
    }
    if (numbers > most) best = delimiter;
    most = std::max(most, numbers);
  }
  return best;
}

CsvRows open_rows(std::string_view text, const CsvOptions& options) {
  // Excel lets a first line such as `sep=;` name the delimiter.
  const bool declared = text.starts_with("sep=") && text.find_first_of("\r\n") == 5;
  const int64_t skipped = std::max<int64_t>(options.skip_rows, declared ? 1 : 0);
  CsvRows rows(text, options.delimiter ? *options.delimiter
                     : declared        ? text[4]
                                       : guess_delimiter(text, skipped));
  rows.skip_lines(skipped);
  return rows;
}

size_t index_of(const std::string& name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) detail::fail_unknown_name(name, names);
  require(std::ranges::count(names, name) == 1, "several columns are called '", name, "'");
  return found - names.begin();
}

class TableReader {
 public:
  TableReader(std::string_view text, const CsvOptions& options)
      : options_(options), rows_(open_rows(text, options)), decimal_(options.decimal) {}

  Table read() {
    require(rows_.next(), "the file has no rows");
    read_header();
    std::vector<std::string> names = choose_columns();
    const auto values = std::make_shared<std::vector<double>>();
    for (; !rows_.cells().empty(); rows_.next()) {
      // Files that were joined end to end repeat their header.
      if (rows_.cells() != header_) read_row(*values);
    }
    const int64_t columns = std::ssize(chosen_);
    const Array table =
        Array::wrap(float64, {std::ssize(*values) / columns, columns}, values->data(), values);
    return {std::move(names), table.convert(options_.dtype)};
  }

 private:
  // Leaves `rows_` at the first row of numbers.
  void read_header() {
    const auto is_text = [](const CsvRows& rows) {
      return count_numbers(rows) == 0 && !std::ranges::all_of(rows.cells(), detail::is_missing);
    };
    // Rows of one cell are a title, if a wider header follows them.
    CsvRows wider = rows_;
    while (wider.cells().size() == 1 && is_text(wider)) wider.next();
    if (!options_.header && wider.cells().size() > 1 && is_text(wider)) rows_ = wider;

    width_ = rows_.cells().size();
    first_line_ = rows_.line();
    if (options_.header.value_or(is_text(rows_))) {
      header_ = rows_.cells();
      rows_.next();
    } else if (options_.missing) {
      // The first row may end in empty cells.
      for (CsvRows all = rows_; all.next();) width_ = std::max(width_, all.cells().size());
    }
  }

  // Gives their names.
  std::vector<std::string> choose_columns() {
    std::vector<std::string> names;
    names.reserve(header_.size());
    for (const auto name : header_) {
      names.push_back(absl::StrReplaceAll(std::string(name), {{"\"\"", "\""}}));
    }
    for (const std::string& name : options_.columns) chosen_.push_back(index_of(name, names));
    if (!chosen_.empty()) return options_.columns;
    chosen_.resize(width_);
    std::iota(chosen_.begin(), chosen_.end(), 0);
    return names;
  }

  void read_row(std::vector<double>& values) {
    const auto& cells = rows_.cells();
    if (cells.size() > width_) {
      fail_at(width_, cat("the row has ", cells.size(), " cells, but line ", first_line_, " has ",
                          width_, "; if that line is a title, pass over it with skip_rows"));
    }
    for (const size_t column : chosen_) {
      values.push_back(read_cell(column < cells.size() ? cells[column] : "", column));
    }
  }

  double read_cell(std::string_view cell, size_t column) {
    if (!decimal_ && cell.find_first_of(".,") != std::string_view::npos) {
      decimal_ = find_decimal_mark(cell, column);
    }
    if (const auto value = parse_number(cell, decimal_.value_or('.'))) return *value;
    if (detail::is_missing(cell)) {
      if (options_.missing) return *options_.missing;
      fail_at(column, "the value is missing; to accept that, set the option `missing`");
    }
    constexpr size_t kLongestShown = 40;
    std::string problem = cat('"', cell.substr(0, kLongestShown), "\" is not a number");
    if (detail::is_number(cell)) {
      problem += cat(" with the decimal mark '", *decimal_, "' that the rest of the file uses");
    } else if (rows_.line() == first_line_) {
      problem +=
          "; if this row names the columns, set header = true, or pass over a title with skip_rows";
    } else if (!header_.empty() && options_.columns.empty()) {
      problem += "; to leave a column out, list the others in the option `columns`";
    }
    fail_at(column, problem);
  }

  // Looks from the current row on for a cell that is a number under only one mark.
  char find_decimal_mark(std::string_view first, size_t column) const {
    // 1.234 is a fraction, except where the delimiter suggests a language that groups with dots.
    if (rows_.delimiter() == ',' && first.find(',') == std::string_view::npos) return '.';
    bool has_comma = false;
    for (CsvRows rows = rows_; !rows.cells().empty(); rows.next()) {
      for (const std::string_view cell : rows.cells()) {
        const bool with_dot = parse_number(cell, '.').has_value();
        if (with_dot != parse_number(cell, ',').has_value()) return with_dot ? '.' : ',';
        has_comma = has_comma || cell.find(',') != std::string_view::npos;
      }
    }
    if (!detail::is_number(first) || (rows_.delimiter() != ';' && !has_comma)) return '.';
    fail_at(column, cat('"', first, "\" could be a fraction or a number of thousands; ",
                        "set the option `decimal` to '.' or ','"));
  }

  [[noreturn]] void fail_at(size_t column, const std::string& problem) const {
    const bool named = column < header_.size() && !header_[column].empty();
    fail("line ", rows_.line(), ", column ", column + 1,
         named ? cat(" (", header_[column], ")") : "", ": ", problem);
  }

  const CsvOptions& options_;
  CsvRows rows_;
  std::optional<char> decimal_;
  std::vector<std::string_view> header_;
  size_t width_ = 0;
  std::vector<size_t> chosen_;
  int64_t first_line_ = 0;
};

}  // namespace

Array Table::column(const std::string& name) const {
  return host::take(values, static_cast<int64_t>(index_of(name, names)), 1);
}

Table decode_csv(std::string_view bytes, const CsvOptions& options) {
  const char decimal = options.decimal.value_or('.');
  require(decimal == '.' || decimal == ',', "the decimal mark is '.' or ',', not '", decimal, "'");
  const detail::Bytes unpacked = detail::gunzip_if_needed(bytes);
  std::string_view text = unpacked.view;
  std::string converted;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    text = converted = detail::to_utf8(text, "UTF-16");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const bool is_markup = text.starts_with("<!") || text.starts_with("<html");
  if (text.empty() || is_markup || text.find('\0') != std::string_view::npos) {
    detail::fail_wrong_format(text, "a CSV file");
  }
  return TableReader(text, options).read();
}

Table load_csv(const std::filesystem::path& path, const CsvOptions& options) {
  return detail::decode_file(path,
                             [&](std::string_view bytes) { return decode_csv(bytes, options); });
}

}  // namespace sluice::io
