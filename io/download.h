#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sluice::io {

struct DownloadOptions {
  /// A longer answer is refused, so that a wrong address can't fill the memory.
  size_t max_bytes = size_t{1} << 30;
  /// Reports on standard error: a moving line on a terminal, and one plain line in a pipe.
  bool progress = true;
};

/// The body at an http or https address, whole. Throws `UnavailableError` otherwise.
std::string download(const std::string& url, const DownloadOptions& options = {});

/// In lower-case hexadecimal, as data sets publish it.
std::string md5_of(std::string_view bytes);

}  // namespace sluice::io
