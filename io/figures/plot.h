#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sluice/core/array.h"

// Figures, drawn by gnuplot. Text is UTF-8, and is shown exactly as it is given.
namespace sluice::plot {

/// One or more panels, ready to be saved.
class Figure {
 public:
  struct Panel {
    std::string commands;
    // In pixels, from the figure's top left corner.
    int left = 0;
    int top = 0;
    int width = 0;
    int height = 0;
  };
  explicit Figure(std::vector<Panel> panels);

  /// Writes SVG or PNG, as the path's extension says. Needs `gnuplot` on the PATH.
  void save(const std::filesystem::path& path) const;

  const std::vector<Panel>& panels() const { return panels_; }
  int width() const { return width_; }
  int height() const { return height_; }

 private:
  std::vector<Panel> panels_;
  int width_ = 0;
  int height_ = 0;
};

/// The points of one line. A value that isn't finite leaves a gap.
struct Series {
  /// Shown in the legend, unless it is empty.
  std::string label{};
  Array y{};
  /// By default 1, 2, 3..., as epochs are counted.
  Array x{};
};

struct ChartOptions {
  std::string title{};
  std::string xlabel{};
  std::string ylabel{};
  /// By default the axis fits the values.
  std::optional<double> ymin{};
  std::optional<double> ymax{};
  bool log_y = false;
  /// For a bar chart: the names of the bars. By default 0, 1, 2...
  std::vector<std::string> labels{};
  int width = 640;
  int height = 400;
};

Figure line_chart(const std::vector<Series>& lines, const ChartOptions& options = {});
Figure bar_chart(const Array& values, const ChartOptions& options = {});

struct ImageOptions {
  std::string title{};
  /// Whether low values are white and high ones black, as ink on paper.
  bool invert = true;
  /// In pixels.
  int size = 400;
};

/// Shows [height, width], or [height, width, channels] with 1 or 3 channels. Grey values are
/// stretched over their range. Colours lie in [0, 1], or in [0, 255] if they are integers.
Figure image(const Array& pixels, const ImageOptions& options = {});

struct ImageGridOptions {
  /// None, or one for each image.
  std::vector<std::string> titles{};
  int columns = 5;
  bool invert = true;
  int cell_size = 170;
};

/// Shows each row of `images` as `image` does.
Figure image_grid(const Array& images, const ImageGridOptions& options = {});

struct ConfusionOptions {
  std::string title{};
  /// The names of the classes. By default 0, 1, 2...
  std::vector<std::string> labels{};
};

/// Shows `counts[label][prediction]`. The colours follow a logarithm, so that rare mistakes show.
Figure confusion_matrix(const Array& counts, const ConfusionOptions& options = {});

/// Puts figures side by side, in rows of `columns`; by default in one row.
Figure grid(const std::vector<Figure>& figures, std::optional<int> columns = {});

/// Draws a graph that is written in Graphviz's language, as SVG or PNG; that needs `dot` on the
/// PATH. A path that ends in `.dot` gets the text itself.
void save_graphviz(const std::string& dot, const std::filesystem::path& path);

}  // namespace sluice::plot
