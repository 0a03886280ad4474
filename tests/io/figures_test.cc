#include <cmath>

#include "sluice/core/files.h"
#include "sluice/io/figures/plot.h"
#include "support/testing.h"

using namespace tf::testing;
namespace plot = tf::plot;

namespace {

std::string drawn(const plot::Figure& figure, const std::string& name = "figure.svg") {
  const TemporaryFolder folder;
  figure.save(folder / name);
  return tf::read_file(folder / name);
}

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

TEST_CASE("text in a figure stays text") {
  const std::string text = "`echo no` \"a\" 'b' @c x_1^2 100%d \\n <i>&é";
  const std::string shown = "`echo no` \"a\" 'b' @c x_1^2 100%d \\n &lt;i>&amp;é";
  const tf::Array values = {1, 2};
  const plot::ChartOptions captions{.title = text, .xlabel = text, .ylabel = text};
  const std::string svg =
      drawn(plot::grid({plot::line_chart({{text, values}}, captions),
                        plot::bar_chart(values, {.labels = {text, "b"}}),
                        plot::image({{0, 1}, {1, 0}}, {.title = text}),
                        plot::confusion_matrix({{7, 0}, {1, 4321}}, {.labels = {text, "b"}})}));
  CHECK(occurrences(svg, ">" + shown + "<") == 8);
  CHECK(occurrences(svg, "<i>") == 0);
  CHECK(occurrences(svg, ">4321<") == 1);
}

TEST_CASE("figures are drawn for values without a range") {
  const std::vector<plot::Figure> figures = {
      plot::line_chart({{"one point", std::vector{0.0}}}),
      plot::line_chart({{"diverged", tf::Array{NAN, INFINITY}}}),
      plot::line_chart({{"flat", tf::Array{3, 3, 0}}}, {.log_y = true}),
      plot::line_chart({{"below", tf::Array{1, 2}}}, {.ymin = 5}),
      plot::bar_chart({0, 0}),
      plot::bar_chart({-1, -2}),
      plot::image(tf::Array::zeros(tf::float32, {1, 300})),
      plot::image_grid(random_array(tf::float32, {3, 4, 4, 3}), {.columns = 2}),
      plot::confusion_matrix(tf::Array::zeros(tf::int64, {1, 1}))};
  CHECK(occurrences(drawn(plot::grid(figures, 3)), "id=\"gnuplot_plot_") >= figures.size());
}

TEST_CASE("a PNG has twice the figure's size") {
  const std::string png = drawn(plot::bar_chart({1, 2}, {.width = 256, .height = 128}), "bars.PNG");
  CHECK(png.substr(1, 3) == "PNG");
  CHECK(png.substr(16, 8) == std::string{0, 0, 2, 0, 0, 0, 1, 0});
}

TEST_CASE("mistakes in a figure are named") {
  check_error([] { drawn(plot::bar_chart({1, 2}), "bars.jpg"); }, {"bars.jpg", ".svg or .png"});
  check_error([] { plot::bar_chart({1, 2}, {.labels = {"a"}}); }, {"1 labels for 2"});
  check_error([] { plot::image(tf::Array::zeros(tf::uint8, {784})); }, {"[784]"});
  check_error([] { plot::line_chart({{"loss", tf::Array{1, 2}, tf::Array{1, 2, 3}}}); },
              {"loss", "[3]", "[2]"});
}

TEST_CASE("Graphviz draws a graph") {
  const TemporaryFolder folder;
  plot::save_graphviz("digraph { source -> sink }", folder / "graph.svg");
  CHECK(occurrences(tf::read_file(folder / "graph.svg"), ">sink</text>") == 1);
  check_error([&] { plot::save_graphviz("digraph {", folder / "bad.svg"); },
              {"dot failed", "syntax"});
  CHECK(!std::filesystem::exists(folder / "bad.svg"));
}
