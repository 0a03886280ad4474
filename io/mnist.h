#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/core/array.h"
#include "sluice/io/batches.h"

// MNIST, and data sets in its format such as Fashion-MNIST.
namespace sluice::io {

/// Where missing MNIST files come from. A download is kept only if its checksum is right.
struct MnistSource {
  /// The folder's address. By default `SLUICE_MNIST_MIRROR` from the environment, or else the
  /// mirror that TensorFlow uses.
  std::string url{};
  /// If false, a missing file is an error.
  bool download = true;
  /// The MD5s of the unpacked training images, training labels, test images and test labels.
  /// Another data set in the same format has others.
  std::vector<std::string> md5 = {
      "6bbc9ace898e44ae57da46a324031adb", "a25bea736e30d166cdddb491f175f624",
      "2646ac647ad5339dbf082846283269ea", "27ae3e4e09519cfbb04c329615203637"};
};

/// Images as uint8 [count, height, width], and their labels as uint8 [count].
struct LabelledImages {
  Array images;
  Array labels;
};

struct MnistFiles {
  LabelledImages train;
  LabelledImages test;
};

/// Reads a folder with the four IDX files, or an .npz file in Keras's layout. The files may be
/// gzipped or not, and named as in `train-images-idx3-ubyte` or `train-images.idx3-ubyte`.
/// An empty path means `sluice/mnist` in the user's cache folder.
MnistFiles load_mnist(const std::filesystem::path& path = {}, const MnistSource& source = {});

}  // namespace sluice::io

// TensorFlow's `examples.tutorials.mnist.input_data`.
namespace sluice::input_data {

/// Examples, and a position in them.
class DataSet {
 public:
  /// Any two arrays with one row for each example.
  DataSet(Array images, Array labels, std::optional<int64_t> seed = {});

  /// The next `batch_size` images and their labels. Each epoch visits every example once, in a new
  /// order if `shuffle`, and a batch may span two epochs.
  std::pair<Array, Array> next_batch(int64_t batch_size, bool shuffle = true);

  /// These keep the order of the file.
  Array images;
  Array labels;
  int64_t num_examples = 0;
  int64_t epochs_completed = 0;

 private:
  io::Shuffler shuffler_;
  std::vector<int64_t> order_;
  int64_t position_ = 0;
};

struct Datasets {
  DataSet train;
  DataSet validation;
  DataSet test;
};

struct ReadDataSetsOptions {
  /// Labels as float32 [count, 10] instead of uint8 [count].
  bool one_hot = false;
  /// float32 scales the pixels to [0, 1], and uint8 leaves them in [0, 255].
  DType dtype = float32;
  /// Images as [count, 784] instead of [count, 28, 28, 1].
  bool reshape = true;
  /// How many of the first training images are held out.
  int64_t validation_size = 5000;
  /// Makes the shuffling repeatable.
  std::optional<int64_t> seed{};
  io::MnistSource source{};
};

/// Reads `train_dir` as `io::load_mnist` does, downloading what is missing.
Datasets read_data_sets(const std::filesystem::path& train_dir,
                        const ReadDataSetsOptions& options = {});

}  // namespace sluice::input_data
