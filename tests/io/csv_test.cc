#include "sluice/io/csv.h"

#include <cmath>

#include "sluice/core/files.h"
#include "support/testing.h"

using namespace std::string_literals;
using namespace tf::testing;
namespace io = tf::io;

TEST_CASE("a table reads the same however it was saved") {
  std::string utf16 = "\xff\xfe";
  for (const char c : "a\tb\r\n1.5\t-2\r\n1234\t0.25\r\n"s) utf16 += {c, '\0'};
  const std::vector<std::string> forms = {
      "a,b\n1.5,-2\n1234,0.25\n",
      "1.5,-2\n1234,0.25",
      "\357\273\277a,b\r\n1.5,-2\r\n1234,0.25\r\n",
      "a,b\r1.5,-2\r1234,0.25\r",
      utf16,
      "a;b\n1,5;-2\n1.234;0,25\n",
      "a;b\n1,5;\u22122\n1\u00a0234;,25\n",
      "sep=|\na|b\n1.5|-2\n1234|.25\n",
      "  a    b\n  1.5  -2 \n 1234\t0.25\n",
      "\"a\", \"b\"\n\"1.5\", \"-2\"\n\"1,234\", \"+2.5E-1\"\n",
      "a,b\n\"1,5\",-2\n1234,\"0,25\"\n",
      "Results of 2024,\n,\na,b,\n1.5,-2,\n,,\n\n1234,0.25,\n\n",
      "# made by a script\na,b\n1.5,-2\n# again\na,b\n1234,0.25\n",
  };
  for (const std::string& form : forms) {
    INFO(form);
    const io::Table table = io::decode_csv(form);
    CHECK(tf::identical(table.values, {{1.5, -2}, {1234, 0.25}}));
    CHECK(table.names ==
          (form.starts_with("1.5") ? std::vector<std::string>() : std::vector{"a"s, "b"s}));
  }
}

TEST_CASE("a table that is ambiguous or wrong gets its line and column") {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"a,b\n1,2\n3,x\n", {"line 3, column 2 (b)", "\"x\" is not a number"}},
      {"a,b\n1,\n", {"line 2, column 2", "missing"}},
      {"a,b\n1,2\n#N/A,3\n", {"line 3, column 1", "missing"}},
      {"1,2\n3,4,5\n", {"line 2, column 3", "3 cells"}},
      {"a;b\n1.234;2\n", {"line 2, column 1", "decimal"}},
      {"a,b\n2,\"1,234\"\n", {"line 2, column 2", "decimal"}},
      {"a;b\n1,5;2.5\n", {"line 2, column 2", "decimal mark ','"}},
      {"x\n1,5\n2,5\n", {"line 2, column 2"}},
      {"label,0,1\n5,0,0\n", {"line 1, column 1", "header = true"}},
      {"\"two\nlines\",b\n1,5%\n", {"line 3, column 2", "5%"}},
      {"a,b\n1,1e999\n", {"line 2, column 2"}},
      {"PK\3\4\0\0"s, {"xlsx"}},
      {"\n\n", {"no rows"}},
  };
  const TemporaryFolder folder;
  for (const auto& [text, words] : cases) {
    INFO(text);
    tf::write_file(folder / "t.csv", text);
    std::vector<std::string> expected = words;
    expected.emplace_back("t.csv");
    check_error([&] { io::load_csv(folder / "t.csv"); }, expected);
  }
}

TEST_CASE("options settle what a table leaves open") {
  check_close(io::decode_csv("1.234;2\n", {.decimal = ','}).values[0], {1234, 2});
  check_close(io::decode_csv("1.234;2\n", {.decimal = '.'}).values[0], {1.234, 2});
  check_close(io::decode_csv("1,\nNA,4\n", {.missing = NAN}).values, {{1, NAN}, {NAN, 4}});
  check_close(io::decode_csv("run,7\n1,2\n", {.skip_rows = 1}).values[0], {1, 2});
  check_close(io::decode_csv("x\n1,5\n2,5\n", {.delimiter = ';'}).column("x"), {1.5, 2.5});

  check_close(io::decode_csv("a,note,b\n1,\"x, y\",2\n", {.columns = {"b", "a"}}).values[0],
              {2, 1});

  const io::Table table =
      io::decode_csv("label,0\n5,1\n7,2\n", {.header = true, .dtype = tf::int32});
  CHECK(tf::identical(table.column("0"), {1, 2}));
  check_error([&] { table.column("y"); }, {"'y'", "label, 0"});
  check_error([] { io::decode_csv("1.5\n", {.dtype = tf::int32}); }, {"1.5"});
}
