#pragma once

#include <map>
#include <string>

// LevelDB's table files, which TensorFlow uses for a checkpoint's index. For the library's own use.
namespace sluice::saving {

using Table = std::map<std::string, std::string>;

/// Whether `path` is a file that ends as a table does.
bool is_table(const std::string& path);
Table read_table(const std::string& path);
std::string encode_table(const Table& table);

}  // namespace sluice::saving
