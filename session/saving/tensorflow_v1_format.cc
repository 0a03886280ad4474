#include "sluice/session/saving/tensorflow_v1_format.h"

#include "sluice/graph/formats/messages.h"
#include "sluice/graph/formats/values.h"
#include "sluice/session/saving/blocks.h"
#include "sluice/session/saving/slices.h"
#include "sluice/session/saving/sorted_table.h"

namespace sluice::saving {
namespace {

class Reader : public train::CheckpointReader {
 public:
  explicit Reader(const std::string& path) : CheckpointReader(path), table_(read_table(path)) {
    for (const auto& [key, bytes] : table_) total_bytes_ += bytes.size();
    const proto::V1Row first = row("");
    for (const proto::V1Row::Variable& variable : first.meta().tensor()) {
      add_variable(variable.name(),
                   {formats::decode(variable.type()), formats::decode(variable.shape())});
      listed_[variable.name()] = variable;
    }
  }

  train::CheckpointFormat format() const override { return train::CheckpointFormat::kTensorFlow; }
  std::map<std::string, int64_t> counters() const override { return {}; }

 private:
  proto::V1Row row(const std::string& key) const {
    const auto found = table_.find(key);
    proto::V1Row message;
    require_intact(found != table_.end() && formats::parse_binary(found->second, message), path(),
                   "a row of its table is missing or can't be parsed");
    return message;
  }

  Array read(const std::string& name, const Entry& whole) const override {
    // An element takes at least one byte of the file, and at most 16 of memory.
    const uint64_t most_bytes = total_bytes_ * sizeof(std::string_view);
    return join_parts(whole.dtype, whole.shape, listed_.at(name).slice(), most_bytes, path(),
                      [&](const Slice& slice) {
                        proto::V1Row part = row(slice.key(name));
                        proto::Tensor& tensor = *part.mutable_data()->mutable_data();
                        tensor.set_dtype(formats::encode(whole.dtype));
                        *tensor.mutable_tensor_shape() = formats::encode(slice.shape());
                        return formats::decode(tensor);
                      });
  }

  Table table_;
  uint64_t total_bytes_ = 0;
  std::map<std::string, proto::V1Row::Variable> listed_;
};

}  // namespace

std::unique_ptr<train::CheckpointReader> open_v1_checkpoint(const std::string& path) {
  return std::make_unique<Reader>(path);
}

}  // namespace sluice::saving
