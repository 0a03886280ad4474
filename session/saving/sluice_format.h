#pragma once

#include "sluice/session/saving/checkpoint.h"

// Our own checkpoint file, which docs/file-formats.md describes. For the library's own use.
namespace sluice::saving {

/// Whether `path` is a file that starts as our checkpoints do.
bool is_sluice_checkpoint(const std::string& path);
std::unique_ptr<train::CheckpointReader> open_sluice_checkpoint(const std::string& path);
void write_sluice_checkpoint(const std::string& path, const train::CheckpointContents& contents);

}  // namespace sluice::saving
