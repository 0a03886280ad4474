#include "sluice/keras/utils.h"

#include <algorithm>
#include <vector>

#include "sluice/core/errors.h"

namespace sluice::keras {
namespace {

int64_t count_classes(const std::vector<int64_t>& labels) {
  if (labels.empty()) return 0;
  const auto [lowest, highest] = std::ranges::minmax(labels);
  require(lowest >= 0 && highest < INT32_MAX, "classes are numbered from 0, but these run from ",
          lowest, " to ", highest);
  return highest + 1;
}

}  // namespace

Array utils::to_categorical(const Array& y, std::optional<int64_t> num_classes) {
  const bool is_column = y.rank() > 1 && y.shape()[-1] == 1;
  return io::one_hot_labels(is_column ? y.reshape(y.shape().slice(0, y.rank() - 1)) : y,
                            num_classes ? *num_classes : count_classes(y.to_vector<int64_t>()));
}

Array utils::confusion_matrix(const Array& labels, const Array& predictions) {
  require(labels.size() == predictions.size(), "the labels have the shape ", labels.shape(),
          ", but the predictions ", predictions.shape());
  const auto rows = labels.to_vector<int64_t>();
  const auto columns = predictions.to_vector<int64_t>();
  const int64_t classes = std::max(count_classes(rows), count_classes(columns));
  Array counts = Array::zeros(int64, {classes, classes});
  for (size_t i = 0; i < rows.size(); ++i) ++counts.data<int64_t>()[rows[i] * classes + columns[i]];
  return counts;
}

io::MnistFiles datasets::mnist::load_data(const std::filesystem::path& path,
                                          const io::MnistSource& source) {
  return io::load_mnist(path, source);
}

}  // namespace sluice::keras
