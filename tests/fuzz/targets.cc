#include "fuzz/targets.h"

#include <fstream>

#include "sluice/core/files.h"
#include "sluice/core/kernels/crc32c.h"
#include "sluice/core/raw_bytes.h"
#include "sluice/io/csv.h"
#include "sluice/io/idx.h"
#include "sluice/io/npy.h"
#include "sluice/keras/config.h"
#include "sluice/keras/model.h"
#include "sluice/proto/saving.pb.h"
#include "sluice/session/saving/checkpoint.h"
#include "sluice/session/saving/sorted_table.h"

namespace sluice::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using kernels::crc32c;

// Checksums would refuse nearly every changed checkpoint. So an input that has this mark is a list
// of parts, from which a file with sound checksums is made. Any other is the file itself.
constexpr std::string_view kMark = "<~|>";
constexpr size_t kHeaderSize = 16;
constexpr size_t kTrailerSize = 12;

Inputs parts_of(std::string_view input) {
  Inputs parts;
  for (size_t end = 0; (end = input.find(kMark)) != std::string::npos;) {
    parts.emplace_back(input.substr(0, end));
    input.remove_prefix(end + kMark.size());
  }
  parts.emplace_back(input);
  return parts;
}

std::string fixture(const std::string& name) { return SLUICE_FIXTURES "/" + name; }

// Without the wait for the disk that `write_file` has.
void put(const fs::path& path, const std::string& bytes) {
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

uint32_t crc_of_stretch(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() ? crc32c(bytes.substr(offset, size)) : 0;
}

void read_everything(const fs::path& path) {
  const auto reader = train::load_checkpoint(path);
  for (const auto& [name, entry] : reader->variables()) {
    const Array value = reader->get_tensor(name).copy();
    require<errors::InternalError>(value.dtype() == entry.dtype && value.shape() == entry.shape,
                                   "'", name, "' isn't what the index says");
  }
  reader->counters();
  reader->meta_graph();
}

// The parts are all that comes before the index, and the index.
void read_checkpoint(const std::string& input, const fs::path& folder) {
  const Inputs parts = parts_of(input);
  std::string file = parts[0];
  if (proto::CheckpointIndex index; parts.size() > 1 && index.ParseFromString(parts[1])) {
    uint64_t offset = kHeaderSize;
    const auto seal = [&](proto::CheckpointIndex::Block& block) {
      block.set_crc32c(crc_of_stretch(file, offset, block.size()));
      offset += block.size();
    };
    for (auto& variable : *index.mutable_variables()) seal(*variable.mutable_block());
    seal(*index.mutable_meta_graph());
    const std::string bytes = index.SerializeAsString();
    file += bytes + bytes_of_integer<uint64_t>(bytes.size()) + bytes_of_integer(crc32c(bytes));
  }
  put(folder / "own", file);
  read_everything(folder / "own");
}

Inputs checkpoint_seeds() {
  const std::string file = read_file(fixture("version1.ckpt"));
  const size_t end = file.size() - kTrailerSize;
  const size_t start = end - integer_at<uint64_t>(file, end);
  proto::CheckpointIndex index;
  require(index.ParseFromString(file.substr(start, end - start)), "the fixture has no index");
  const size_t end_of_values = start - index.meta_graph().size();
  index.clear_meta_graph();
  return {file, cat(file.substr(0, end_of_values), kMark, index.SerializeAsString())};
}

// The parts are the data of two shards, then the keys and values of the table. Without data, the
// table is a checkpoint in TensorFlow's older format.
void read_bundle(const std::string& input, const fs::path& folder) {
  const Inputs parts = parts_of(input);
  if (parts.size() == 1) {
    put(folder / "old", input);
    return read_everything(folder / "old");
  }
  const bool has_data = !parts[0].empty() || !parts[1].empty();
  saving::Table table;
  for (size_t i = 2; i + 1 < parts.size(); i += 2) {
    std::string& value = table[parts[i]] = parts[i + 1];
    proto::BundleEntry entry;
    if (!has_data || parts[i].empty() || !entry.ParseFromString(value)) continue;
    if (entry.dtype() == proto::DT_STRING) continue;  // Their checksum isn't that of their bytes.
    const std::string& shard = parts[entry.shard_id() & 1];
    entry.set_crc32c(kernels::mask_crc32c(crc_of_stretch(shard, entry.offset(), entry.size())));
    value = entry.SerializeAsString();
  }
  put(folder / "new.data-00000-of-00002", parts[0]);
  put(folder / "new.data-00001-of-00002", parts[1]);
  const fs::path path = folder / (has_data ? "new.index" : "old");
  put(path, saving::encode_table(table));
  read_everything(path);
}

Inputs bundle_seeds() {
  const auto rows = [](const std::string& path) {
    std::string text;
    for (const auto& [key, value] : saving::read_table(path)) text += cat(kMark, key, kMark, value);
    return text;
  };
  const std::string old = fixture("from_tensorflow/old.ckpt");
  const std::string prefix = fixture("from_tensorflow/model.ckpt");
  return {read_file(old), cat(kMark, rows(old)),
          cat(read_file(prefix + ".data-00000-of-00002"), kMark,
              read_file(prefix + ".data-00001-of-00002"), rows(prefix + ".index"))};
}

void read_idx(const std::string& input, const fs::path& /*folder*/) {
  io::decode_idx(input).copy();
}

Inputs idx_seeds() {
  return {"\0\0\x08\x01\0\0\0\x03\x01\x02\x03"s,
          "\0\0\x0d\x02\0\0\0\x01\0\0\0\x02\x3f\x80\0\0\x40\0\0\0"s,
          "\0\0\x0b\x03\0\0\0\x01\0\0\0\x01\0\0\0\x02\xff\xfe\0\x07"s,
          // The first, gzipped.
          "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x63\x60\xe0\x60\x64\x60"
          "\x60\x60\x66\x64\x62\x06\x00\x8b\xe5\xbd\xa4\x0b\x00\x00\x00"s};
}

void read_numpy(const std::string& input, const fs::path& /*folder*/) {
  if (!input.starts_with("PK")) {
    io::decode_npy(input).copy();
    return;
  }
  for (const auto& [name, value] : io::decode_npz(input)) value.copy();
}

Inputs numpy_seeds() {
  const io::NamedArrays arrays = {
      {"a", {{1.5, 2}, {3, 4}}}, {"b", {true, false}}, {"c", {"text", ""}}, {"d", 7}};
  Inputs seeds = {io::encode_npz(arrays), io::encode_npz(arrays, {.compressed = true})};
  for (const auto& [name, value] : arrays) seeds.push_back(io::encode_npy(value));
  for (const char* type : {">i2", "<f2", "<U1", "<u8", "<f16"}) {
    const std::string header =
        cat("{'descr': '", type, "', 'fortran_order': True, 'shape': (2, 3), }\n");
    seeds.push_back("\x93NUMPY\x01\0"s + bytes_of_integer<uint16_t>(header.size()) + header +
                    std::string(96, '\0'));
  }
  return seeds;
}

// The first byte picks the options.
void read_csv(const std::string& input, const fs::path& /*folder*/) {
  require(!input.empty(), "no options");
  const auto has = [&](int bit) { return (input[0] >> bit & 1) != 0; };
  io::CsvOptions options{.skip_rows = has(0) ? 1 : 0, .dtype = has(1) ? int32 : float64};
  if (has(2)) options.missing = 0;
  if (has(3)) options.delimiter = has(4) ? ' ' : ';';
  if (has(5)) options.header = has(4);
  if (has(6)) options.decimal = ',';
  if (has(7)) options.columns = {"b", "a"};
  io::decode_csv(input.substr(1), options).values.copy();
}

Inputs csv_seeds() {
  return {"\0a,b\r\n1,2.5\r\n-3,4e2\r\n"s, "\x44\xef\xbb\xbf\"x;\"\"y\";z\n1,5;NA\n;2,25\n"s,
          "\0# note\n 1\t2\n nan  inf\n"s,
          "\x80"
          "a,b,c\n1,2,\"two\nlines\"\n"s,
          "\0\xff\xfe"
          "1\0,\0"
          "2\0\n\0"s};
}

// The parts describe the model and its training. As when a file is loaded, no weight gets a value.
void read_keras(const std::string& input, const fs::path& /*folder*/) {
  const Inputs parts = parts_of(input);
  const keras::detail::Architecture architecture = keras::detail::read_architecture(parts[0]);
  if (parts.size() > 1) keras::detail::read_training_config(parts[1]);
  keras::detail::Model model({.name = architecture.name});
  model.build(architecture.input_shape);
  for (const keras::Layer& layer : architecture.layers) model.append(layer);
}

Inputs keras_seeds() {
  using namespace keras::layers;
  const std::vector<keras::Layer> layers = {
      Conv2D(4, {3, 2}, {.padding = "same"}),
      BatchNormalization({.momentum = 0.5}),
      keras::layers::Activation("relu"),
      MaxPooling2D({2, 2}),
      AveragePooling2D(2, {.strides = 1}),
      Flatten(),
      Dense(3, {.activation = "tanh", .kernel_regularizer = keras::regularizers::l2(0.01)}),
      Dropout(0.25),
      Reshape({2, -1, 3}),
      GlobalAveragePooling2D()};
  Inputs seeds;
  for (const keras::Layer& layer : layers) {
    seeds.push_back(keras::detail::write_architecture({"model", {6, 6, 1}, {layer}}));
  }
  const auto training = keras::detail::write_training_config(
      {.optimizer = "adam", .loss = "categorical_crossentropy", .metrics = {"accuracy"}});
  seeds.push_back(cat(seeds.back(), kMark, training.value()));
  seeds.emplace_back(R"({"class_name": "Model", "config": {"layers": [
    {"class_name": "InputLayer", "name": "in", "inbound_nodes": [],
     "config": {"name": "in", "batch_input_shape": [null, 2]}},
    {"class_name": "Dense", "name": "d", "inbound_nodes": [[["in", 0, 0, {}]]],
     "config": {"name": "d", "units": 2}}],
    "input_layers": [["in", 0, 0]], "output_layers": [["d", 0, 0]]}})");
  return seeds;
}

}  // namespace

std::vector<Target> all_targets() {
  return {{"checkpoint", read_checkpoint, checkpoint_seeds},
          {"bundle", read_bundle, bundle_seeds},
          {"idx", read_idx, idx_seeds},
          {"numpy", read_numpy, numpy_seeds},
          {"csv", read_csv, csv_seeds},
          {"keras", read_keras, keras_seeds},
          {"graph", import_and_run, graph_seeds, mutate_graph}};
}

}  // namespace sluice::fuzz
