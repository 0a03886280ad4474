#pragma once

#include "sluice/session/saving/checkpoint.h"

// TensorFlow's checkpoints, which it calls bundles: `PREFIX.index` says where each variable's bytes
// are in the shards, `PREFIX.data-00000-of-00002` and so on. For the library's own use.
namespace sluice::saving {

/// `path` without the suffix that makes it one of a bundle's files.
std::string bundle_prefix(const std::string& path);

std::unique_ptr<train::CheckpointReader> open_bundle(const std::string& prefix);
void write_bundle(const std::string& prefix, const train::CheckpointContents& contents);
void remove_bundle(const std::string& prefix);

}  // namespace sluice::saving
