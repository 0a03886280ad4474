// The state file, which is TensorFlow's, so that each finds the other's latest checkpoint.

#include <filesystem>
#include <ranges>

#include "sluice/core/errors.h"
#include "sluice/core/files.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/proto/saving.pb.h"
#include "sluice/session/saving/checkpoint.h"

namespace sluice::train {
namespace {

namespace fs = std::filesystem;

// Where the checkpoint that a state file in `folder` calls `recorded` is now.
std::string locate(const fs::path& folder, const std::string& recorded) {
  // The file may have been written on Windows.
  const std::string beside = folder / recorded.substr(recorded.find_last_of("/\\") + 1);
  const std::string as_recorded = folder / recorded;
  const bool prefer_recorded = fs::path(recorded).is_relative() && checkpoint_exists(as_recorded);
  return !prefer_recorded && checkpoint_exists(beside) ? beside : as_recorded;
}

std::string relative_to(const fs::path& folder, const std::string& path) {
  const fs::path absolute = fs::absolute(path).lexically_normal();
  return absolute.lexically_relative(fs::absolute(folder / ".").lexically_normal());
}

}  // namespace

std::optional<CheckpointState> get_checkpoint_state(const std::string& checkpoint_dir,
                                                    const std::string& latest_filename) {
  const std::string path = fs::path(checkpoint_dir) / latest_filename;
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  if (type == fs::file_type::not_found || type == fs::file_type::directory) return std::nullopt;

  proto::CheckpointState message;
  formats::parse_either(formats::read_message_file(path), message, cat("'", path, "'"),
                        "checkpoint state file",
                        [&] { return !message.model_checkpoint_path().empty(); });
  CheckpointState state{locate(checkpoint_dir, message.model_checkpoint_path()), {}};
  for (const std::string& recorded : message.all_model_checkpoint_paths()) {
    state.all_model_checkpoint_paths.push_back(locate(checkpoint_dir, recorded));
  }
  return state;
}

std::string latest_checkpoint(const std::string& checkpoint_dir,
                              const std::string& latest_filename) {
  std::optional<CheckpointState> state = get_checkpoint_state(checkpoint_dir, latest_filename);
  if (!state) return "";
  state->all_model_checkpoint_paths.push_back(state->model_checkpoint_path);
  for (const std::string& path : std::views::reverse(state->all_model_checkpoint_paths)) {
    if (checkpoint_exists(path)) return path;
  }
  return "";
}

void update_checkpoint_state(const std::string& checkpoint_dir, const CheckpointState& state,
                             const std::string& latest_filename) {
  proto::CheckpointState message;
  message.set_model_checkpoint_path(relative_to(checkpoint_dir, state.model_checkpoint_path));
  for (const std::string& path : state.all_model_checkpoint_paths) {
    message.add_all_model_checkpoint_paths(relative_to(checkpoint_dir, path));
  }
  write_file(fs::path(checkpoint_dir) / latest_filename, formats::to_text(message));
}

}  // namespace sluice::train
