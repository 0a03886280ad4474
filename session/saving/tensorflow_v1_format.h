#pragma once

#include "sluice/session/saving/checkpoint.h"

// The checkpoints of TensorFlow before 0.12, in which many pretrained image models were published:
// one table, whose rows hold the values themselves. For the library's own use.
namespace sluice::saving {

std::unique_ptr<train::CheckpointReader> open_v1_checkpoint(const std::string& path);

}  // namespace sluice::saving
