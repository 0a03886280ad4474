#include "sluice/io/mnist.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <thread>

#include "sluice/core/files.h"
#include "sluice/io/download.h"
#include "sluice/io/idx.h"
#include "sluice/io/npy.h"
#include "support/testing.h"

using namespace tf::testing;
namespace io = tf::io;

namespace {

const std::array<std::string, 4> kNames = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                           "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"};
const io::MnistSource kOffline{.download = false};

// Six training and two test images of 2 by 3. Image i has the label i, and every pixel is 51 * i.
std::string idx_file(size_t part) {
  const char count = part < 2 ? 6 : 2;
  const bool is_images = part % 2 == 0;
  std::string bytes = {0, 0, 8, static_cast<char>(is_images ? 3 : 1), 0, 0, 0, count};
  if (is_images) bytes += {0, 0, 0, 2, 0, 0, 0, 3};
  for (char i = 0; i < count; ++i)
    bytes.append(is_images ? 6 : 1, static_cast<char>(is_images ? 51 * i : i));
  return bytes;
}

std::string gzipped(const std::string& bytes) {
  const TemporaryFolder folder;
  gzFile file = gzopen((folder / "file").c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return tf::read_file(folder / "file");
}

void write_data_set(const TemporaryFolder& folder) {
  for (size_t part = 0; part < 4; ++part) tf::write_file(folder / kNames[part], idx_file(part));
}

std::string http_answer(const std::string& body, const std::string& status = "200 OK") {
  return tf::cat("HTTP/1.1 ", status, "\r\nConnection: close\r\nContent-Length: ", body.size(),
                 "\r\n\r\n", body);
}

// Serves the data set on the loopback interface, unless it is given another answer for the first
// file.
class Mirror {
 public:
  explicit Mirror(const std::string& first_answer = {}) {
    if (!first_answer.empty()) answers_[kNames[0]] = first_answer;
    setenv("no_proxy", "127.0.0.1", 1);
    source.md5.clear();
    for (size_t part = 0; part < 4; ++part) {
      answers_.try_emplace(kNames[part], http_answer(gzipped(idx_file(part))));
      source.md5.push_back(io::md5_of(idx_file(part)));
    }
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    REQUIRE(bind(listener_, generic, size) == 0);
    REQUIRE(listen(listener_, 4) == 0);
    REQUIRE(getsockname(listener_, generic, &size) == 0);
    source.url = tf::cat("http://127.0.0.1:", ntohs(address.sin_port), "/mnist");
    thread_ = std::thread([this] { serve(); });
  }

  ~Mirror() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  io::MnistSource source;
  std::atomic<int> requests = 0;

 private:
  void serve() {
    for (int client = 0; (client = accept(listener_, nullptr, nullptr)) >= 0; close(client)) {
      std::string request;
      for (char c = 0; !request.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;) request += c;
      ++requests;
      for (const auto& [name, answer] : answers_) {
        if (request.starts_with("GET /mnist/" + name + ".gz "))
          send(client, answer.data(), answer.size(), MSG_NOSIGNAL);
      }
    }
  }

  std::map<std::string, std::string> answers_;
  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  std::thread thread_;
};

}  // namespace

TEST_CASE("read_data_sets reads each spelling of the files, and splits and scales them") {
  const TemporaryFolder folder;
  tf::write_file(folder / kNames[0], idx_file(0));
  tf::write_file(folder / (kNames[1] + ".gz"), gzipped(idx_file(1)));
  tf::write_file(folder / "t10k-images.idx3-ubyte", gzipped(idx_file(2)));
  tf::write_file(folder / (kNames[3] + ".gz"), idx_file(3));  // As a browser may leave it.

  const auto flat =
      tf::input_data::read_data_sets(folder.path(), {.validation_size = 2, .source = kOffline});
  CHECK(flat.train.num_examples == 4);
  check_close(flat.train.labels, {2, 3, 4, 5});
  check_close(flat.train.images[3], {1, 1, 1, 1, 1, 1});
  check_close(flat.validation.images[1], {0.2, 0.2, 0.2, 0.2, 0.2, 0.2});
  check_close(flat.test.labels, {0, 1});

  const auto square = tf::input_data::read_data_sets(
      folder.path(), {.one_hot = true, .reshape = false, .validation_size = 0, .source = kOffline});
  CHECK(square.train.images.shape() == tf::Shape{6, 2, 3, 1});
  check_close(square.train.labels[2], {0, 0, 1, 0, 0, 0, 0, 0, 0, 0});

  const auto [train, test] = io::load_mnist(folder.path(), kOffline);
  io::save_npz(folder / "keras/mnist.npz", {{"x_train", train.images},
                                            {"y_train", train.labels},
                                            {"x_test", test.images},
                                            {"y_test", test.labels}});
  CHECK(tf::identical(io::load_mnist(folder / "keras/mnist.npz", kOffline).train.images,
                      train.images));
  CHECK(tf::identical(io::load_mnist(folder / "keras", kOffline).test.labels, test.labels));
}

TEST_CASE("a wrong MNIST file gets a message with its name") {
  const std::string images = idx_file(0);
  const std::string packed = gzipped(images);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {images.substr(0, images.size() - 1), "cut short"},
      {packed.substr(0, packed.size() - 3), "cut short"},
      {std::string(images).replace(4, 12, 12, '\xff'), "cut short"},
      {"<!DOCTYPE html><title>403</title>", "HTML page"},
      {"", "empty"},
      {idx_file(1), "should hold images, but holds labels"},
      {idx_file(2), "has 2 images"}};
  const TemporaryFolder folder;
  check_error([&] { io::load_mnist(folder.path(), kOffline); }, {"there is no", kNames[0]});
  write_data_set(folder);
  for (const auto& [bytes, words] : cases) {
    tf::write_file(folder / kNames[0], bytes);
    check_error([&] { io::load_mnist(folder.path(), kOffline); }, {kNames[0], words});
  }
}

TEST_CASE("next_batch visits each example once an epoch, in an order that the seed fixes") {
  const auto draw = [](int seed) {
    tf::input_data::DataSet data(tf::Array{0, 10, 20, 30, 40, 50, 60},
                                 tf::Array{0, 1, 2, 3, 4, 5, 6}, seed);
    std::vector<int> seen;
    for (int step = 0; step < 7; ++step) {
      const auto [images, labels] = data.next_batch(3);
      for (int i = 0; i < 3; ++i) {
        seen.push_back(labels[i].item<int>());
        CHECK(images[i].item<int>() == 10 * seen.back());
      }
    }
    CHECK(data.epochs_completed == 2);
    return seen;
  };
  const std::vector<int> seen = draw(1);
  const std::array all = {0, 1, 2, 3, 4, 5, 6};
  for (int epoch = 0; epoch < 3; ++epoch)
    CHECK(std::is_permutation(all.begin(), all.end(), seen.begin() + 7 * epoch));
  CHECK(!std::equal(seen.begin(), seen.begin() + 7, seen.begin() + 7));
  CHECK(draw(1) == seen);
  CHECK(draw(2) != seen);
}

TEST_CASE("only missing files are downloaded") {
  CHECK(io::md5_of("abc") == "900150983cd24fb0d6963f7d28e17f72");
  const Mirror mirror;
  const TemporaryFolder folder;
  tf::write_file(folder / kNames[1], idx_file(1));
  for (int time = 0; time < 2; ++time) {
    check_close(io::load_mnist(folder.path(), mirror.source).test.labels, {0, 1});
    CHECK(mirror.requests == 3);
  }
}

TEST_CASE("a failed download leaves no file") {
  const std::string good = http_answer(gzipped(idx_file(0)));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {http_answer("gone", "404 Not Found"), "404"},
      {good.substr(0, good.size() - 5), "can't download"},
      {http_answer("<html>Please log in</html>"), "checksum"},
      {http_answer(gzipped(idx_file(2))), "checksum"}};
  for (const auto& [answer, words] : cases) {
    const Mirror mirror(answer);
    const TemporaryFolder folder;
    check_error([&] { io::load_mnist(folder.path(), mirror.source); },
                {words, mirror.source.url, "SLUICE_MNIST_MIRROR"});
    CHECK(std::filesystem::is_empty(folder.path()));
  }
}

TEST_CASE("another data set is not completed from the mirror") {
  const Mirror mirror;
  const TemporaryFolder folder;
  tf::write_file(folder / kNames[1], idx_file(3));
  check_error([&] { io::load_mnist(folder.path(), mirror.source); }, {"another data set"});
  CHECK(mirror.requests == 0);
}

TEST_CASE("gzip files that were joined end to end are read as one") {
  const std::string header("\0\0\x08\1\0\1\0\1", 8);
  const tf::Array read =
      tf::io::decode_idx(gzipped(header + std::string(1 << 16, '\3')) + gzipped("\7"));
  REQUIRE(read.size() == (1 << 16) + 1);
  CHECK(read[0].item<int>() == 3);
  CHECK(read[-1].item<int>() == 7);
}
