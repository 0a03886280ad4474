// .npy, .npz and .mat files.

#include <matio.h>

#include <array>
#include <fstream>

#include "sluice/core/files.h"
#include "sluice/io/mat.h"
#include "sluice/io/npy.h"
#include "support/testing.h"

using namespace std::string_literals;
using namespace tf::testing;
namespace io = tf::io;

namespace {

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran = false, char version = 1) {
  const std::string header =
      tf::cat("{'descr': '", descr, "', 'fortran_order': ", fortran ? "True" : "False",
              ", 'shape': ", shape, ", }\n");
  return tf::cat("\x93NUMPY", version, '\0', static_cast<char>(header.size()),
                 std::string(version == 1 ? 1 : 3, '\0'), header, data);
}

std::vector<std::string> strings_of(const tf::Array& array) {
  return array.to_vector<std::string>();
}

// A is [1 2 3; 4 5 6], B is int16 [-1 2], L is logical [1 0], T is ['ab'; 'cd'], and S.inner is A.
void write_mat(const std::string& path, mat_ft version, matio_compression compression) {
  mat_t* file = Mat_CreateVer(path.c_str(), nullptr, version);
  REQUIRE(file != nullptr);
  const auto make = [](const char* name, matio_classes kind, matio_types type,
                       std::array<size_t, 2> dims, auto values, int flags = 0) {
    return Mat_VarCreate(name, kind, type, 2, dims.data(), values.data(), flags);
  };
  const std::array<double, 6> by_columns = {1, 4, 2, 5, 3, 6};
  const std::array<matvar_t*, 2> fields = {
      make("inner", MAT_C_DOUBLE, MAT_T_DOUBLE, {2, 3}, by_columns), nullptr};
  matvar_t* nest = make("S", MAT_C_STRUCT, MAT_T_STRUCT, {1, 1}, fields);
  for (matvar_t* variable :
       {make("A", MAT_C_DOUBLE, MAT_T_DOUBLE, {2, 3}, by_columns),
        make("B", MAT_C_INT16, MAT_T_INT16, {1, 2}, std::array<int16_t, 2>{-1, 2}),
        make("L", MAT_C_UINT8, MAT_T_UINT8, {1, 2}, std::array<uint8_t, 2>{1, 0}, MAT_F_LOGICAL),
        nest,
        make("T", MAT_C_CHAR, MAT_T_UINT16, {2, 2}, std::array<uint16_t, 4>{'a', 'c', 'b', 'd'})}) {
    CHECK(Mat_VarWrite(file, variable, compression) == 0);
    Mat_VarFree(variable);
  }
  Mat_Close(file);
}

}  // namespace

TEST_CASE("npy and npz files round-trip every dtype") {
  io::NamedArrays arrays = {{"scalar", 2.5F},
                            {"dense/kernel:0", tf::Array::zeros(tf::int32, {0, 3})},
                            {"wörter", std::vector<std::string>{"a", "", "long\0er"s}},
                            {"flags", tf::Array{true, false}}};
  for (const tf::DType dtype : {tf::float32, tf::float64, tf::int32, tf::int64, tf::uint8}) {
    arrays[dtype.name()] = random_array(tf::float64, {2, 3, 4}, 1, 0, 200).astype(dtype);
  }
  const TemporaryFolder folder;
  io::save_npz(folder / "all.npz", arrays, {.compressed = GENERATE(false, true)});
  const io::NamedArrays loaded = io::load_npz(folder / "all.npz");
  REQUIRE(loaded.size() == arrays.size());
  for (const auto& [name, array] : arrays) {
    CHECK(tf::identical(loaded.at(name), array));
    io::save_npy(folder / "one.npy", array);
    CHECK(tf::identical(io::load_npy(folder / "one.npy"), array));
  }
  check_error([&] { io::load_npz(folder / "all.npz", "x"); },
              {"all.npz", "'x'", "float32", "scalar"});
  CHECK(io::decode_npz(io::encode_npz({})).empty());
}

TEST_CASE("npy files are read whatever their header says") {
  CHECK(tf::identical(io::decode_npy(npy(">i2", "(2,)", "\xff\xfe\1\0"s)), tf::Array{-2, 256}));
  CHECK(tf::identical(io::decode_npy(npy("|i1", "(2L,)", "\xff\1", false, 2)), tf::Array{-1, 1}));
  CHECK(tf::identical(io::decode_npy(npy("<u4", "()", "\xff\xff\xff\xff", false, 3)),
                      int64_t{0xffffffff}));
  CHECK(tf::identical(io::decode_npy(npy(">f4", "()", "\x3f\xc0\0\0"s)), 1.5F));
  CHECK(tf::identical(io::decode_npy(npy("<f2", "(3,)", "\0\xc1\1\0\0\x7c"s)),
                      tf::Array{-2.5F, 0x1p-24F, INFINITY}));
  CHECK(tf::identical(io::decode_npy(npy("|b1", "(2,)", "\7\0"s)), tf::Array{true, false}));
  CHECK(strings_of(io::decode_npy(npy("<U2", "(1,)", "\xac\x20\0\0\0\0\0\0"s))) ==
        std::vector{"€"s});
  CHECK(strings_of(io::decode_npy(npy("|S1", "(2, 2)", "acbd", true))) ==
        std::vector{"a"s, "b"s, "c"s, "d"s});

  std::string counting;
  for (char i = 0; i < 24; ++i) counting += i;
  const tf::Array array = io::decode_npy(npy("|u1", "(2, 3, 2, 2)", counting, true));
  for (int i = 0; i < 24; ++i) {
    CHECK(array.data<uint8_t>()[i] == i / 12 + 2 * (i / 4 % 3) + 6 * (i / 2 % 2) + 12 * (i % 2));
  }
}

TEST_CASE("bad npy and npz files are refused with the reason") {
  check_error([] { io::decode_npy(npy("<f4", "(100000000000, 100000000000)", "1234")); },
              {"cut short", "only 4 bytes"});
  check_error([] { io::decode_npy(npy("|S0", "(100000000000,)", "")); }, {"cut short"});
  check_error([] { io::decode_npy(npy("|O", "(1,)", "12345678")); }, {"pickled"});
  check_error([] { io::decode_npy(npy("<c8", "(1,)", "12345678")); }, {"'c8'"});
  check_error([] { io::decode_npy(npy("<u8", "(1,)", std::string(8, '\xff'))); },
              {"exceeds int64"});
  check_error([] { io::decode_npz("<!DOCTYPE html><html>"); }, {"HTML page"});

  const std::string whole = io::encode_npy(tf::Array{1, 2, 3});
  for (size_t size = 0; size < whole.size(); ++size) {
    CHECK_THROWS_AS(io::decode_npy(whole.substr(0, size)), tf::errors::DataLossError);
  }
  std::string archive = io::encode_npz({{"a", tf::Array{1, 2, 3}}});
  check_error([&] { io::decode_npz(archive.substr(0, archive.size() - 9)); }, {"cut short"});
  archive[archive.find(whole) + whole.size() - 1] ^= 1;
  check_error([&] { io::decode_npz(archive); }, {"'a'", "damaged"});
}

TEST_CASE("mat files give MATLAB's rows in every version") {
  const auto version = GENERATE(MAT_FT_MAT5, MAT_FT_MAT73);
  const auto compression = GENERATE(MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB);
  const TemporaryFolder folder;
  const std::string path = folder / "data.mat";
  write_mat(path, version, compression);

  const tf::Array matrix = {{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}};
  CHECK(io::list_mat(path) == std::vector{"A"s, "B"s, "L"s, "S"s, "T"s});
  CHECK(tf::identical(io::load_mat(path, "A"), matrix));
  CHECK(tf::identical(io::load_mat(path, "S.inner"), matrix));
  CHECK(tf::identical(io::load_mat(path, "B"), tf::Array{-1, 2}.reshape({1, 2})));
  CHECK(tf::identical(io::load_mat(path, "L"), tf::Array{true, false}.reshape({1, 2})));
  CHECK(strings_of(io::load_mat(path, "T")) == std::vector{"ab"s, "cd"s});
  check_error([&] { io::load_mat(path, "train_x"); }, {"data.mat", "'train_x'", "A, B, L, S, T"});
  check_error([&] { io::load_mat(path, "S"); }, {"S.inner"});

  const std::string bytes = tf::read_file(path);
  tf::write_file(path, bytes.substr(0, bytes.size() - 20));
  CHECK_THROWS_AS(io::load_mat(path, "T"), tf::errors::DataLossError);
  tf::write_file(path, "<html>Not found</html>");
  check_error([&] { io::load_mat(path, "A"); }, {"data.mat", "HTML page"});
}

TEST_CASE("numbers that MATLAB stored in a narrower type come out in their class") {
  const TemporaryFolder folder;
  const std::string path = folder / "data.mat";
  mat_t* file = Mat_CreateVer(path.c_str(), nullptr, MAT_FT_MAT5);
  std::array<size_t, 3> dims = {2, 1, 2};
  std::array<int16_t, 4> values = {-1, 2, 3, 300};
  matvar_t* variable =
      Mat_VarCreate("A", MAT_C_DOUBLE, MAT_T_INT16, 3, dims.data(), values.data(), 0);
  CHECK(Mat_VarWrite(file, variable, GENERATE(MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB)) == 0);
  Mat_VarFree(variable);
  Mat_Close(file);
  CHECK(
      tf::identical(io::load_mat(path, "A"), tf::Array{-1.0, 3.0, 2.0, 300.0}.reshape({2, 1, 2})));
}

TEST_CASE("large arrays come back whole, however well they pack") {
  const TemporaryFolder folder;
  tf::Array array = tf::Array::zeros(tf::int32, {1'500'001});
  for (int i = 0; i < array.size(); i += 1000) array.data<int32_t>()[i] = i;
  io::save_npy(folder / "large.npy", array);
  CHECK(tf::identical(io::load_npy(folder / "large.npy"), array));
  io::save_npz(folder / "large.npz", {{"a", array}}, {.compressed = true});
  CHECK(tf::identical(io::load_npz(folder / "large.npz", "a"), array));
}

TEST_CASE("a compressed npz entry that holds more than it declares is refused") {
  std::string archive =
      io::encode_npz({{"a", tf::Array::zeros(tf::uint8, {60'000})}}, {.compressed = true});
  // The second byte of the size, in the entry's own header and in the directory.
  archive[23] = archive[archive.find("PK\1\2") + 25] = 0;
  check_error([&] { io::decode_npz(archive); }, {"'a'", "damaged"});
}

TEST_CASE("a compressed npz file with a wrong checksum is refused") {
  std::string archive = io::encode_npz({{"a", tf::Array{1, 2, 3}}}, {.compressed = true});
  constexpr size_t kChecksumInDirectory = 16;
  archive[archive.rfind("PK\1\2") + kChecksumInDirectory] ^= 1;
  check_error([&] { io::decode_npz(archive); }, {"'a'", "damaged"});
}

TEST_CASE("a mat file that claims more than it holds is refused") {
  const TemporaryFolder folder;
  const std::string path = folder / "data.mat";
  write_mat(path, MAT_FT_MAT5, MAT_COMPRESSION_NONE);
  std::string bytes = tf::read_file(path);
  const size_t rows = bytes.find("\2\0\0\0\3\0\0\0"s);

  tf::write_file(path, bytes.replace(rows, 4, "\0\0\0\x40"s));
  check_error([&] { io::load_mat(path, "A"); }, {"more than the file holds"});
  tf::write_file(path, bytes.replace(rows, 4, "\3\0\0\0"s));
  check_error([&] { io::load_mat(path, "A"); }, {"doesn't fit its shape"});
}

TEST_CASE("a flipped bit in a compressed mat file never gives other numbers") {
  const TemporaryFolder folder;
  const std::string path = folder / "data.mat";
  write_mat(path, MAT_FT_MAT5, MAT_COMPRESSION_ZLIB);
  const tf::Array expected = io::load_mat(path, "A");
  const std::string bytes = tf::read_file(path);
  int refused = 0;
  for (size_t at = 136; at < 200; ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 4;
    std::ofstream(path, std::ios::binary) << damaged;
    try {
      const tf::Array loaded = io::load_mat(path, "A");
      CHECK(tf::identical(loaded, expected));
    } catch (const tf::errors::OpError&) {
      ++refused;
    }
  }
  CHECK(refused > 40);
}
