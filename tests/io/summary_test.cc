#include "sluice/io/summary/summary.h"

#include <png.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "sluice/core/files.h"
#include "sluice/core/kernels/crc32c.h"
#include "sluice/graph/formats/graph_def.h"
#include "sluice/graph/scopes.h"
#include "sluice/ops/basic.h"
#include "sluice/proto/events.pb.h"
#include "sluice/session/session.h"
#include "support/testing.h"

using namespace tf::testing;
namespace summary = tf::summary;

namespace {

std::vector<tf::proto::Event> read_events(const std::filesystem::path& path) {
  const std::string file = tf::read_file(path);
  size_t at = 0;
  const auto take_checked = [&](size_t size) {
    std::string bytes = file.substr(at, size);
    uint32_t checksum = 0;
    std::memcpy(&checksum, &file.at(at + size), 4);
    CHECK(checksum == tf::kernels::mask_crc32c(tf::kernels::crc32c(bytes)));
    at += size + 4;
    return bytes;
  };
  std::vector<tf::proto::Event> events;
  while (at < file.size()) {
    uint64_t size = 0;
    std::memcpy(&size, take_checked(8).data(), 8);
    REQUIRE(events.emplace_back().ParseFromString(take_checked(size)));
  }
  return events;
}

std::vector<uint8_t> grey_pixels(const std::string& file) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  REQUIRE(png_image_begin_read_from_memory(&png, file.data(), file.size()) != 0);
  std::vector<uint8_t> pixels(PNG_IMAGE_SIZE(png));
  REQUIRE(png_image_finish_read(&png, nullptr, pixels.data(), 0, nullptr) != 0);
  return pixels;
}

}  // namespace

TEST_CASE("an event file holds the graph and the merged summaries") {
  CHECK(!summary::merge_all());
  const tf::Tensor loss = tf::placeholder(tf::float32, {});
  {
    const auto scope = tf::name_scope("train");
    CHECK(summary::scalar("the loss", loss).name() == "train/the_loss:0");
  }
  summary::histogram("weights", {-1.0, 0.0, 2.0, 2.0});
  summary::image("input", tf::Array{0.0F, 0.5F, -2.0F, 1.0F, 9.0F, 9.0F}.reshape({3, 1, 2, 1}),
                 {.max_outputs = 2});
  const tf::Tensor merged = summary::merge_all();

  const TemporaryFolder folder;
  summary::FileWriter writer(folder / "logs/run", tf::get_default_graph());
  writer.add_summary(tf::Session().run(merged, {{loss, 0.25}}), 7);
  writer.add_scalar("rate", 0.5, 8);

  const auto events = read_events(writer.path());
  REQUIRE(events.size() == 4);
  CHECK(events[0].file_version() == "brain.Event:2");
  CHECK(events[1].graph_def() == tf::as_graph_def().SerializeAsString());
  CHECK(events[2].step() == 7);
  CHECK(events[3].summary().value(0).simple_value() == 0.5);

  const auto& values = events[2].summary().value();
  REQUIRE(values.size() == 4);
  CHECK(values[0].tag() == "train/the_loss");
  CHECK(values[0].simple_value() == 0.25);
  const auto& histogram = values[1].histo();
  check_close(
      {histogram.min(), histogram.max(), histogram.num(), histogram.sum(), histogram.sum_squares()},
      tf::Array{-1, 2, 4, 3, 9});
  check_close(std::vector(histogram.bucket().begin(), histogram.bucket().end()),
              tf::Array{0, 1, 0, 1, 0, 2, 0});
  CHECK((histogram.bucket_limit(4) <= 2 && 2 < histogram.bucket_limit(5)));
  CHECK(values[3].tag() == "input/image/1");
  CHECK(grey_pixels(values[2].image().encoded_image_string()) == std::vector<uint8_t>{0, 255});
  CHECK(grey_pixels(values[3].image().encoded_image_string()) == std::vector<uint8_t>{1, 191});

  writer.close();
  check_error([&] { writer.add_scalar("rate", 1, 9); }, {"closed"});
}

TEST_CASE("summaries run in an imported graph") {
  const tf::Array expected =
      evaluate(summary::merge({summary::scalar("a", 3), summary::histogram("b", {1, 2})}));
  const tf::GraphDef exported = tf::as_graph_def();
  tf::reset_default_graph();
  tf::import_graph_def(exported, {.name = ""});
  CHECK(tf::identical(tf::Session().run("Merge/MergeSummary:0"), expected));
}

TEST_CASE("mistakes with summaries are named") {
  check_error([] { summary::scalar("loss", {1.0, 2.0}); }, {"loss", "[2]"});
  check_error([] { summary::image("x", tf::Array::zeros(tf::float32, {2, 784})); }, {"[2,784]"});
  check_error([] { evaluate(summary::histogram("weights", {1.0, NAN})); }, {"weights", "nan"});
  const tf::Tensor twice = summary::scalar("twice", 1);
  check_error([&] { evaluate(summary::merge({twice, twice})); }, {"'twice'"});
  const TemporaryFolder folder;
  check_error([&] { summary::FileWriter(folder.path()).add_summary(0.5); }, {"add_scalar"});
}

TEST_CASE("a histogram counts each value in the bucket whose limits surround it") {
  std::vector<double> values = {0.0, -0.0, 1e-300, -1e300, 1e300};
  for (int i = 0; i < 3000; ++i) values.push_back(1e-13 * std::pow(-1.027, i));
  // The limits themselves.
  double limit = 1e-12;
  for (int i = 0; i < 700; ++i, limit *= 1.1) values.insert(values.end(), {limit, -limit});

  const TemporaryFolder folder;
  summary::FileWriter writer(folder / "logs");
  writer.add_histogram("values", values, 0);
  const auto histogram = read_events(writer.path()).back().summary().value(0).histo();
  std::vector<double> expected(histogram.bucket_size());
  const auto& limits = histogram.bucket_limit();
  for (const double value : values) {
    ++expected.at(std::upper_bound(limits.begin(), limits.end(), value) - limits.begin());
  }
  CHECK(std::vector(histogram.bucket().begin(), histogram.bucket().end()) == expected);
}
