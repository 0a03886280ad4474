#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/core/array.h"

// Tables of numbers, as programs, spreadsheets and people write them.
namespace sluice::io {

/// What is left out is worked out from the file. Where the file is ambiguous, the error says which
/// option settles it.
struct CsvOptions {
  /// ' ' stands for any run of spaces and tabs.
  std::optional<char> delimiter{};
  /// Whether the first row names the columns. By default, it does if it holds no number.
  std::optional<bool> header{};
  /// '.' or ','.
  std::optional<char> decimal{};
  /// Lines to ignore at the top.
  int64_t skip_rows = 0;
  /// The value of an empty cell, or of one such as `NA`. By default such a cell is an error.
  std::optional<double> missing{};
  /// The columns to read, in this order; by default all. The others may hold anything.
  std::vector<std::string> columns{};
  DType dtype = float64;
};

struct Table {
  /// One column, as a vector. An unknown name throws `NotFoundError`, with the names that there
  /// are.
  Array column(const std::string& name) const;

  /// Empty if the file has no header.
  std::vector<std::string> names;
  /// [rows, columns]
  Array values;
};

/// The file may be gzipped. An error names the file, the line and the column.
Table load_csv(const std::filesystem::path& path, const CsvOptions& options = {});
Table decode_csv(std::string_view bytes, const CsvOptions& options = {});

}  // namespace sluice::io
