#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "sluice/core/array.h"

// MATLAB's .mat files: v4, v6, v7 and v7.3.
namespace sluice::io {

/// The names of the file's variables.
std::vector<std::string> list_mat(const std::filesystem::path& path);

/// One variable, or a field of a struct, as in `"dataset.train.images"`. It has the shape that
/// MATLAB shows, so its rows are MATLAB's rows. Integers widen as in .npy files, a logical array
/// becomes bool, and a char array becomes one string for each row.
///
/// An unknown name throws `NotFoundError`, with the names that there are.
Array load_mat(const std::filesystem::path& path, const std::string& name);

}  // namespace sluice::io
