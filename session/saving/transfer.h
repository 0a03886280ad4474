#pragma once

#include "sluice/session/saving/saver.h"

// Moves values between a session and a checkpoint. For the library's own use.
namespace sluice::saving {

/// What to write for `variables`. It shares `state`'s arrays. Throws if one isn't initialised.
train::CheckpointContents collect_variables(const SessionState& state,
                                            const train::VariableList& variables);

/// `Saver::restore`.
void restore_variables(Session& sess, const train::VariableList& variables, const std::string& path,
                       const train::RestoreOptions& options = {});

}  // namespace sluice::saving
