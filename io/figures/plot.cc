// Writes each kind of panel as gnuplot commands.

#include "sluice/io/figures/plot.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "sluice/core/errors.h"
#include "sluice/core/memory.h"
#include "sluice/io/figures/gnuplot.h"

namespace sluice::plot {
namespace {

using detail::literal;

// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array kColors = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                "#e69f00", "#56b4e9", "#000000"};

constexpr const char* kAxesStyle = R"(set border 3 linecolor '#666666'
set tics nomirror out scale 0.5 textcolor '#333333'
set grid ytics linetype 1 linecolor '#e4e4e4' back
)";

std::vector<double> numbers_of(const Array& array) {
  return array.astype(float64).to_vector<double>();
}

std::string number(double value) {
  return std::isfinite(value) ? absl::StrFormat("%.15g", value) : "NaN";
}

// The extremes of the finite values that are added.
struct Extent {
  void add(double value) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  bool is_empty() const { return low > high; }
  Extent padded() const {
    const auto margin = [](double end) { return end == 0 ? 1 : std::abs(end) / 10; };
    return is_empty() ? Extent{0, 1} : Extent{low - margin(low), high + margin(high)};
  }
  // gnuplot refuses an axis without length.
  Extent widened() const { return low < high ? *this : padded(); }

  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

std::string range(char axis, double from, double to) {
  return cat("set ", axis, "range [", number(from), ':', number(to), "]\n");
}

std::string caption(const char* kind, const std::string& text, const char* style = "") {
  return text.empty() ? "" : cat("set ", kind, ' ', literal(text), style, '\n');
}

std::string captions(const std::string& title, const std::string& x, const std::string& y) {
  return caption("title", title, " font ',15'") + caption("xlabel", x) + caption("ylabel", y);
}

// Marks the places 0, 1, 2... of an axis with `labels`, or with their numbers.
std::string category_tics(char axis, const std::vector<std::string>& labels, int64_t count,
                          int pixels) {
  require(labels.empty() || std::ssize(labels) == count, "there are ", labels.size(),
          " labels for ", count, " values");
  if (labels.empty()) return cat("set ", axis, "tics 0,", ceil_div<int64_t>(count, 20), '\n');
  std::string command = cat("set ", axis, "tics (");
  size_t longest = 0;
  for (int64_t i = 0; i < count; ++i) {
    // A tic's label is a format.
    command +=
        cat(i > 0 ? "," : "", literal(absl::StrReplaceAll(labels[i], {{"%", "%%"}})), ' ', i);
    longest = std::max(longest, labels[i].size());
  }
  constexpr int kLetterWidth = 9;
  const bool crowded = axis == 'x' && std::cmp_greater(longest * kLetterWidth * count, pixels);
  return command + (crowded ? ") rotate by 45 right\n" : ")\n");
}

std::string chart_setup(const ChartOptions& options, const Extent& values) {
  std::string commands = kAxesStyle + captions(options.title, options.xlabel, options.ylabel);
  if (options.log_y) commands += "set logscale y\n";
  if (options.ymin && options.ymax) {
    require(*options.ymin < *options.ymax, "ymin, ", *options.ymin, ", is not below ymax, ",
            *options.ymax);
  }
  // Left to itself, gnuplot extends the axis to round numbers, but it needs values to go by.
  const bool has_spread = std::max(values.low, options.ymin.value_or(values.low)) <
                          std::min(values.high, options.ymax.value_or(values.high));
  Extent all = values;
  for (const auto& limit : {options.ymin, options.ymax}) all.add(limit.value_or(NAN));
  if (all.is_empty()) all.add(1);
  const Extent fallback = all.padded();
  const auto end = [&](std::optional<double> chosen, double otherwise) {
    return !chosen && has_spread ? "*" : number(chosen.value_or(otherwise));
  };
  return commands + cat("set yrange [", end(options.ymin, fallback.low), ':',
                        end(options.ymax, fallback.high), "]\n");
}

Figure one_panel(std::string commands, int width, int height) {
  return Figure({{.commands = std::move(commands), .width = width, .height = height}});
}

}  // namespace

Figure line_chart(const std::vector<Series>& lines, const ChartOptions& options) {
  require(!lines.empty(), "a line chart needs a line");
  constexpr size_t kMostMarkedPoints = 40;
  Extent xs;
  Extent ys;
  bool whole_xs = true;
  double rise = 0;
  std::string plots;
  std::string data;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Series& line = lines[i];
    require(line.y.rank() == 1 && line.y.size() > 0, "the line '", line.label,
            "' should be a vector of values, but has the shape ", line.y.shape());
    require(!line.x.has_value() || line.x.shape() == line.y.shape(), "the line '", line.label,
            "' has x of shape ", line.x.shape(), " and y of shape ", line.y.shape());
    const std::vector<double> y = numbers_of(line.y);
    const std::vector<double> x = line.x.has_value() ? numbers_of(line.x) : std::vector<double>();
    for (size_t point = 0; point < y.size(); ++point) {
      const double at = x.empty() ? static_cast<double>(point + 1) : x[point];
      const double value = options.log_y && y[point] <= 0 ? NAN : y[point];
      xs.add(at);
      ys.add(value);
      whole_xs = whole_xs && at == std::floor(at);
      data += number(at) + ' ' + number(value) + '\n';
    }
    data += "e\n";
    rise += y.back() - y.front();
    plots += cat(i > 0 ? ", " : "plot ", "'-' using 1:2 with ",
                 y.size() <= kMostMarkedPoints ? "linespoints pointtype 7 pointsize 0.6" : "lines",
                 " linewidth 2 linecolor '", kColors[i % kColors.size()], "' title ",
                 literal(line.label));
  }
  const Extent span = xs.widened();
  const double margin = (span.high - span.low) / 40;
  std::string commands =
      chart_setup(options, ys) + range('x', span.low - margin, span.high + margin);
  if (whole_xs && xs.low < xs.high && xs.high - xs.low <= 12) commands += "set xtics 1\n";
  // The legend goes in the corner that the lines end away from.
  commands +=
      cat("set key ", rise > 0 ? "bottom" : "top", " right Left reverse samplen 2 spacing 1.3\n");
  return one_panel(commands + plots + '\n' + data, options.width, options.height);
}

Figure bar_chart(const Array& values, const ChartOptions& options) {
  require(values.rank() == 1 && values.size() > 0,
          "a bar chart shows a vector of values, not the shape ", values.shape());
  Extent heights;
  std::string data;
  for (const double value : numbers_of(values)) {
    if (!options.log_y || value > 0) heights.add(value);
    data += number(value) + '\n';
  }
  // Bars are compared by their lengths, so the axis includes zero.
  ChartOptions axes = options;
  if (!options.log_y) {
    if (!axes.ymin && heights.low >= 0) axes.ymin = 0;
    if (!axes.ymax && heights.high <= 0 && heights.low < 0) axes.ymax = 0;
    heights.add(0);
  }
  return one_panel(
      cat(chart_setup(axes, heights), range('x', -0.6, static_cast<double>(values.size()) - 0.4),
          category_tics('x', options.labels, values.size(), options.width * 4 / 5),
          "set style fill solid noborder\nset boxwidth 0.75 absolute\n",
          "plot '-' using 0:1 with boxes linecolor '", kColors[0], "' notitle\n", data, "e\n"),
      options.width, options.height);
}

Figure image(const Array& pixels, const ImageOptions& options) {
  const Shape& shape = pixels.shape();
  const int64_t channels = shape.rank() == 3 ? shape[2] : 1;
  require((shape.rank() == 2 || shape.rank() == 3) && (channels == 1 || channels == 3) &&
              pixels.size() > 0,
          "an image has the shape [height,width] or [height,width,1 or 3], not ", shape);
  const std::vector<double> values = numbers_of(pixels);
  Extent shown{0, pixels.dtype().is_floating() ? 1.0 : 255.0};
  if (channels == 1) {
    shown = {};
    for (const double value : values) shown.add(value);
    if (!(shown.low < shown.high)) shown = {shown.is_empty() ? 0 : shown.low, shown.widened().high};
  }
  const auto brightness = [&](double value) {
    const double share = std::isnan(value)
                             ? 0
                             : std::clamp((value - shown.low) / (shown.high - shown.low), 0.0, 1.0);
    return static_cast<int>(
        std::lround(255 * (channels == 1 && options.invert ? 1 - share : share)));
  };

  // Small images are enlarged here, because viewers blur what they enlarge and gnuplot needs two
  // pixels each way.
  constexpr int64_t kSharpSide = 112;
  const int64_t zoom = std::max<int64_t>(kSharpSide / std::max(shape[0], shape[1]),
                                         std::min(shape[0], shape[1]) == 1 ? 2 : 1);
  const int64_t height = shape[0] * zoom;
  const int64_t width = shape[1] * zoom;
  std::string data;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const double* pixel = &values[(y / zoom * shape[1] + x / zoom) * channels];
      absl::StrAppendFormat(&data, "%d %d %d %d %d\n", x, y, brightness(pixel[0]),
                            brightness(pixel[1 % channels]), brightness(pixel[2 % channels]));
    }
  }
  return one_panel(cat("unset tics\nset border linecolor '#bbbbbb'\nset size ratio -1\n",
                       "set margins 1,1,0.7,", options.title.empty() ? "0.7\n" : "2\n",
                       caption("title", options.title, " offset 0,-0.8"),
                       range('x', -0.5, static_cast<double>(width) - 0.5),
                       range('y', static_cast<double>(height) - 0.5, -0.5),
                       "plot '-' with rgbimage notitle\n", data, "e\n"),
                   options.size, options.size);
}

Figure image_grid(const Array& images, const ImageGridOptions& options) {
  require(images.rank() == 3 || images.rank() == 4, "a grid shows images of shape ",
          "[count,height,width] or [count,height,width,channels], not ", images.shape());
  const int64_t count = images.shape()[0];
  constexpr int64_t kMostImages = 1024;
  require(count <= kMostImages, "a grid shows at most ", kMostImages, " images, not ", count);
  require(options.titles.empty() || std::ssize(options.titles) == count, "there are ",
          options.titles.size(), " titles for ", count, " images");
  std::vector<Figure> cells;
  cells.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    cells.push_back(image(images[i], {.title = options.titles.empty() ? "" : options.titles[i],
                                      .invert = options.invert,
                                      .size = options.cell_size}));
  }
  return grid(cells, options.columns);
}

Figure confusion_matrix(const Array& counts, const ConfusionOptions& options) {
  require(counts.rank() == 2 && counts.shape()[0] == counts.shape()[1] && counts.size() > 0,
          "a confusion matrix is square, not of shape ", counts.shape());
  const int64_t classes = counts.shape()[0];
  const std::vector<double> values = numbers_of(counts);
  Extent positive;
  for (const double value : values) positive.add(value > 0 ? value : NAN);

  constexpr int64_t kMostNumberedClasses = 25;
  std::string cells;
  for (int64_t i = 0; i < counts.size(); ++i) {
    const double value = values[i];
    // The smallest count is the unit, so that shares get the same colours as counts.
    const double depth =
        value > 0 ? std::log1p(value / positive.low) / std::log1p(positive.high / positive.low) : 0;
    const int ink = value == 0 ? 0xb0b0b0 : depth > 0.6 ? 0xffffff : 0x202020;
    absl::StrAppendFormat(&cells, "%d %d %g %.*f %d\n", i % classes, i / classes, depth,
                          value == std::floor(value) ? 0 : 2, value, ink);
  }
  const int side = static_cast<int>(std::clamp<int64_t>(46 * classes, 280, 1150));
  const double end = static_cast<double>(classes) - 0.5;
  return one_panel(
      cat(captions(options.title, "predicted", "label"), "set border 0\nset tics scale 0\n",
          "set size ratio -1\nunset colorbox\nunset key\nset cbrange [0:1]\n",
          "set palette defined (0 '#f7fbff', 0.5 '#85bcdc', 1 '#08407a')\n",
          "set style fill solid border linecolor 'white'\n", range('x', -0.5, end),
          range('y', end, -0.5), category_tics('x', options.labels, classes, side),
          category_tics('y', options.labels, classes, side), "$cells << END\n", cells, "END\n",
          "plot $cells using 1:2:(0.5):(0.5):3 with boxxyerror linecolor palette",
          classes <= kMostNumberedClasses
              ? ", $cells using 1:2:4:5 with labels textcolor rgb variable\n"
              : "\n"),
      side + (options.labels.empty() ? 100 : 160), side + (options.labels.empty() ? 110 : 160));
}

Figure grid(const std::vector<Figure>& figures, std::optional<int> columns) {
  require(columns.value_or(1) > 0, "a grid needs at least one column");
  std::vector<Figure::Panel> panels;
  int left = 0;
  int top = 0;
  int bottom = 0;
  for (size_t i = 0; i < figures.size(); ++i) {
    if (columns && i % *columns == 0) {
      left = 0;
      top = bottom;
    }
    for (Figure::Panel panel : figures[i].panels()) {
      panel.left += left;
      panel.top += top;
      panels.push_back(std::move(panel));
    }
    left += figures[i].width();
    bottom = std::max(bottom, top + figures[i].height());
  }
  return Figure(std::move(panels));
}

}  // namespace sluice::plot
