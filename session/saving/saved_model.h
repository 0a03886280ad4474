#pragma once

#include <map>
#include <string>
#include <vector>

#include "sluice/session/saving/saver.h"

// TensorFlow 1's SavedModel: a folder with a graph, its variables and named ways to call it.
namespace sluice::saved_model {

inline constexpr const char* SERVING = "serve";
inline constexpr const char* DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default";

struct Signature {
  std::map<std::string, Tensor> inputs{};
  std::map<std::string, Tensor> outputs{};
  std::string method_name{};
};

struct Model {
  std::vector<std::string> tags;
  std::map<std::string, Signature> signature_def;
  /// Those that were restored, under the names that the model's checkpoints give them.
  train::VariableList variables;
};

/// Adds the graph that has exactly `tags` to the session's graph, and restores its variables.
/// Without tags it takes the only graph, or else the one for serving.
Model load(Session& sess, const std::vector<std::string>& tags, const std::string& export_dir);

/// Writes the session's graph and global variables, for serving, with one signature.
/// The folder must not hold a model yet.
void simple_save(Session& sess, const std::string& export_dir,
                 const std::map<std::string, Tensor>& inputs,
                 const std::map<std::string, Tensor>& outputs);

namespace loader {
using saved_model::load;
}

}  // namespace sluice::saved_model
