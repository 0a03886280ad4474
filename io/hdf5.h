#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/core/array.h"

namespace sluice::io::detail {

/// As much of HDF5 as Keras's files use: groups, arrays, and attributes that hold text.
/// Objects are named by their paths, such as `/model_weights/dense`.
///
/// Opening a file refuses one that points outside itself, so nothing here reads any other file.
class Hdf5File {
 public:
  /// A new file, in memory.
  static Hdf5File create();
  static Hdf5File from_bytes(std::string_view bytes);
  static Hdf5File open(const std::filesystem::path& path);
  Hdf5File(Hdf5File&&) noexcept;
  ~Hdf5File();

  bool contains(const std::string& object) const;
  bool has_attribute(const std::string& object, const std::string& name) const;
  /// An attribute that is one string, or a list of them.
  std::vector<std::string> read_strings(const std::string& object, const std::string& name) const;
  /// Integers come as int64, and floats as float32.
  Array read_array(const std::string& object) const;

  /// Each makes the groups that lead to `object`.
  void add_group(const std::string& object);
  void add_array(const std::string& object, const Array& array);
  void write_string(const std::string& object, const std::string& name, const std::string& text);
  void write_strings(const std::string& object, const std::string& name,
                     const std::vector<std::string>& texts);
  std::string to_bytes() const;

 private:
  struct State;
  explicit Hdf5File(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace sluice::io::detail
