#include "sluice/session/saving/checkpoint.h"

#include <filesystem>

#include "sluice/core/errors.h"
#include "sluice/graph/formats/messages.h"
#include "sluice/session/saving/blocks.h"
#include "sluice/session/saving/sluice_format.h"
#include "sluice/session/saving/sorted_table.h"
#include "sluice/session/saving/tensorflow_format.h"
#include "sluice/session/saving/tensorflow_v1_format.h"

namespace sluice::train {
namespace {

namespace fs = std::filesystem;

fs::file_type type_of(const std::string& path) {
  std::error_code ignored;
  return fs::status(path, ignored).type();
}

bool is_file(const std::string& path) { return type_of(path) == fs::file_type::regular; }

// The prefix of the TensorFlow checkpoint that `path` names, or nothing.
std::optional<std::string> find_bundle(const std::string& path) {
  for (const std::string& prefix : {path, saving::bundle_prefix(path)}) {
    if (is_file(prefix + ".index")) return prefix;
  }
  return std::nullopt;
}

// Where the latest checkpoint of `folder` is, as the end of a message.
std::string point_to_latest(const fs::path& folder) {
  try {
    const std::string latest = latest_checkpoint(folder);
    return latest.empty() ? "" : ". The folder's latest checkpoint is '" + latest + "'";
  } catch (const errors::OpError&) {
    return "";  // The state file's troubles would only hide the caller's.
  }
}

}  // namespace

std::map<std::string, Shape> CheckpointReader::get_variable_to_shape_map() const {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, entry] : variables_) shapes[name] = entry.shape;
  return shapes;
}

std::string CheckpointReader::meta_graph() const {
  const std::string beside = path_ + ".meta";
  return is_file(beside) ? formats::read_message_file(beside) : "";
}

Array CheckpointReader::get_tensor(const std::string& name) const {
  const auto found = variables_.find(name);
  require<errors::NotFoundError>(found != variables_.end(), "The checkpoint '", path_,
                                 "' has no variable '", name, "'");
  const DType dtype = found->second.dtype;
  require<errors::UnimplementedError>(saving::can_hold(dtype), "Variable '", name,
                                      "' in the checkpoint '", path_, "' is ", dtype,
                                      ", which Sluice doesn't have");
  return read(name, found->second);
}

std::optional<CheckpointFormat> checkpoint_format(const std::string& path) {
  if (saving::is_sluice_checkpoint(path)) return CheckpointFormat::kSluice;
  if (find_bundle(path) || saving::is_table(path)) return CheckpointFormat::kTensorFlow;
  return std::nullopt;
}

bool checkpoint_exists(const std::string& path) { return is_file(path) || find_bundle(path); }

std::unique_ptr<CheckpointReader> load_checkpoint(const std::string& path) {
  require<errors::NotFoundError>(!path.empty(),
                                 "The checkpoint's path is empty, which is what latest_checkpoint "
                                 "gives for a folder without checkpoints");
  // A file of ours wins over a bundle of the same name even if it is damaged, since it is newer.
  if (!is_file(path) || saving::bundle_prefix(path) != path) {
    if (const auto prefix = find_bundle(path)) return saving::open_bundle(*prefix);
  }
  if (type_of(path) == fs::file_type::directory) {
    fail<errors::FailedPreconditionError>("'", path, "' is a folder. Give a checkpoint inside it",
                                          point_to_latest(path));
  }
  if (type_of(path) == fs::file_type::not_found) {
    fail<errors::NotFoundError>("The checkpoint '", path, "' does not exist",
                                point_to_latest(fs::path(path).parent_path()));
  }
  if (!saving::is_sluice_checkpoint(path)) {
    if (saving::is_table(path)) return saving::open_v1_checkpoint(path);
    require<errors::NotFoundError>(saving::bundle_prefix(path) == path, "'", path,
                                   "' is part of a TensorFlow checkpoint whose '",
                                   saving::bundle_prefix(path), ".index' does not exist");
  }
  return saving::open_sluice_checkpoint(path);
}

void write_checkpoint(const std::string& path, const CheckpointContents& contents,
                      CheckpointFormat format) {
  require(fs::path(path).has_filename(), "'", path, "' has no file name for the checkpoint");
  for (const auto& [name, value] : contents.variables) {
    require(!name.empty() && value.has_value(), "Variable '", name, "' needs a name and a value");
  }
  if (format == CheckpointFormat::kSluice) {
    saving::write_sluice_checkpoint(path, contents);
    return;
  }
  saving::write_bundle(path, contents);
  // The checkpoint that this one replaces would otherwise be found first.
  std::error_code ignored;
  if (saving::is_sluice_checkpoint(path) || saving::is_table(path)) fs::remove(path, ignored);
}

}  // namespace sluice::train
