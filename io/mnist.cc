#include "sluice/io/mnist.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <system_error>

#include "sluice/io/download.h"
#include "sluice/io/idx.h"
#include "sluice/io/npy.h"
#include "sluice/io/reading.h"

namespace sluice::io {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultMirror = "https://storage.googleapis.com/cvdf-datasets/mnist/";
constexpr size_t kMaxDownloadBytes = size_t{256} << 20;

struct Part {
  const char* idx_name;
  const char* npz_name;
  bool is_images;
};

constexpr std::array<Part, 4> kParts = {{{"train-images-idx3-ubyte", "x_train", true},
                                         {"train-labels-idx1-ubyte", "y_train", false},
                                         {"t10k-images-idx3-ubyte", "x_test", true},
                                         {"t10k-labels-idx1-ubyte", "y_test", false}}};

std::string environment_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : fallback;
}

fs::path cache_folder() {
  return fs::path(environment_or("XDG_CACHE_HOME", environment_or("HOME", ".") + "/.cache")) /
         "sluice/mnist";
}

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

std::optional<fs::path> find_idx(const fs::path& folder, const std::string& name) {
  std::string dotted = name;
  dotted[name.find("-idx")] = '.';
  // The last is what unpacking on Windows, or Kaggle's copy, leaves: each file in its own folder.
  for (const std::string& spelling :
       {name, dotted, name + ".gz", dotted + ".gz", cat(name, '/', name), cat(name, '/', dotted)}) {
    if (is_file(folder / spelling)) return folder / spelling;
  }
  return {};
}

std::string unpacked_md5(const std::string& origin, std::string_view bytes) {
  // Mirrors gzip the same files differently, so only the unpacked bytes can be checked.
  return md5_of(detail::naming(origin, [&] { return detail::gunzip_if_needed(bytes); }));
}

// Fashion-MNIST's files have MNIST's names, and completing one set with the other would go unseen.
void require_same_data_set(const fs::path& missing, const MnistSource& source) {
  for (size_t part = 0; part < kParts.size(); ++part) {
    const auto present = find_idx(missing.parent_path(), kParts[part].idx_name);
    if (!present || unpacked_md5(*present, read_file(*present)) == source.md5[part]) continue;
    fail<errors::NotFoundError>("there is no ", missing.string(),
                                ", and it was not downloaded because ", present->string(),
                                " is damaged or from another data set");
  }
}

fs::path download_idx(const fs::path& folder, size_t part, const MnistSource& source) {
  const std::string name = cat(kParts[part].idx_name, ".gz");
  const fs::path path = folder / name;
  require<errors::NotFoundError>(source.download, "there is no ", path.string(),
                                 ", gzipped or not");
  require(source.md5.size() == kParts.size(), "expected 4 checksums, got ", source.md5.size());
  require_same_data_set(path, source);
  std::string url =
      source.url.empty() ? environment_or("SLUICE_MNIST_MIRROR", kDefaultMirror) : source.url;
  url += url.ends_with('/') ? name : "/" + name;

  try {
    const std::string bytes = download(url, {.max_bytes = kMaxDownloadBytes});
    const std::string md5 = unpacked_md5(url, bytes);
    require<errors::DataLossError>(md5 == source.md5[part], url, " has the checksum ", md5,
                                   " instead of ", source.md5[part], ", so it was not kept");
    write_file(path, bytes);
  } catch (errors::OpError& failure) {
    failure.add_context({}, cat("\nPut ", name, " in ", folder.string(),
                                ", or set SLUICE_MNIST_MIRROR to another mirror."));
    throw;
  }
  return path;
}

// Checks that each array is what its place calls for. `origins` name them in messages.
MnistFiles assemble(std::array<Array, 4> arrays, const std::array<std::string, 4>& origins) {
  for (size_t i = 0; i < kParts.size(); ++i) {
    const bool is_images = kParts[i].is_images;
    const Shape shape = arrays[i].shape();
    const char* found = shape.rank() == 1 ? "labels" : shape.rank() == 3 ? "images" : "an array";
    require(shape.rank() == (is_images ? 3 : 1), origins[i], " should hold ",
            is_images ? "images" : "labels", ", but holds ", found, " of shape ", shape);
    arrays[i] = detail::naming(origins[i], [&] { return arrays[i].convert(uint8); });
    if (is_images) continue;
    require(shape[0] == arrays[i - 1].shape()[0], origins[i], " has ", shape[0], " labels, but ",
            origins[i - 1], " has ", arrays[i - 1].shape()[0], " images");
  }
  return {{arrays[0], arrays[1]}, {arrays[2], arrays[3]}};
}

}  // namespace

MnistFiles load_mnist(const fs::path& path, const MnistSource& source) {
  fs::path place = path.empty() ? cache_folder() : path;
  if (!find_idx(place, kParts[0].idx_name) && is_file(place / "mnist.npz")) place /= "mnist.npz";
  const bool is_npz = is_file(place) || place.extension() == ".npz";

  std::array<Array, 4> arrays;
  std::array<std::string, 4> origins;
  for (size_t i = 0; i < kParts.size(); ++i) {
    if (is_npz) {
      origins[i] = cat(kParts[i].npz_name, " in ", place.string());
      arrays[i] = load_npz(place, kParts[i].npz_name);
    } else {
      const auto found = find_idx(place, kParts[i].idx_name);
      origins[i] = found ? *found : download_idx(place, i, source);
      arrays[i] = load_idx(origins[i]);
    }
  }
  return assemble(std::move(arrays), origins);
}

}  // namespace sluice::io

namespace sluice::input_data {
namespace {

Array prepare_images(const Array& pixels, const ReadDataSetsOptions& options) {
  const Shape& stored = pixels.shape();
  const Shape shape =
      options.reshape ? Shape{stored[0], stored[1] * stored[2]} : stored.concatenate({1});
  if (options.dtype == uint8) return pixels.reshape(shape);
  Array images = Array::empty(float32, shape);
  const uint8_t* from = pixels.data<uint8_t>();
  float* to = images.data<float>();
  const int64_t size = images.size();
  for (int64_t i = 0; i < size; ++i) to[i] = static_cast<float>(from[i]) * (1.0F / 255);
  return images;
}

}  // namespace

DataSet::DataSet(Array images, Array labels, std::optional<int64_t> seed)
    : images(std::move(images)), labels(std::move(labels)), shuffler_(seed) {
  const Shape& x = this->images.shape();
  const Shape& y = this->labels.shape();
  require(x.rank() > 0 && y.rank() > 0 && x[0] == y[0], "images of shape ", x,
          " and labels of shape ", y, " should have one row for each example");
  num_examples = x[0];
  order_.resize(num_examples);
  std::iota(order_.begin(), order_.end(), 0);
}

std::pair<Array, Array> DataSet::next_batch(int64_t batch_size, bool shuffle) {
  require(batch_size > 0, "the batch size must be positive, not ", batch_size);
  require<errors::OutOfRangeError>(!order_.empty(), "the data set has no examples");
  std::pair batch(io::empty_rows_like(images, batch_size), io::empty_rows_like(labels, batch_size));

  std::vector<int64_t> rows(batch_size);
  for (int64_t& row : rows) {
    if (position_ == std::ssize(order_)) {
      position_ = 0;
      ++epochs_completed;
    }
    if (position_ == 0 && shuffle) shuffler_.shuffle(order_);
    row = order_[position_++];
  }
  io::gather_rows(images, rows, batch.first);
  io::gather_rows(labels, rows, batch.second);
  return batch;
}

Datasets read_data_sets(const std::filesystem::path& train_dir,
                        const ReadDataSetsOptions& options) {
  require(options.dtype == float32 || options.dtype == uint8,
          "images come as float32 or uint8, not ", options.dtype);
  const auto [train, test] = io::load_mnist(train_dir, options.source);
  const int64_t held_out = options.validation_size;
  require(held_out >= 0 && held_out <= train.labels.size(), "validation_size is ", held_out,
          ", but there are ", train.labels.size(), " training images");

  // Relatives of MNIST, such as EMNIST's letters, have more classes.
  int64_t classes = 10;
  for (const Array& labels : {train.labels, test.labels}) {
    for (const int64_t label : labels.span<uint8_t>()) classes = std::max(classes, label + 1);
  }
  const auto data_set = [&](const Array& pixels, const Array& labels) {
    return DataSet(prepare_images(pixels, options),
                   options.one_hot ? io::one_hot_labels(labels, classes) : labels, options.seed);
  };
  return {data_set(train.images.slice(held_out), train.labels.slice(held_out)),
          data_set(train.images.slice(0, held_out), train.labels.slice(0, held_out)),
          data_set(test.images, test.labels)};
}

}  // namespace sluice::input_data
