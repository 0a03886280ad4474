// Turns figures into files, through gnuplot and Graphviz.

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "sluice/io/figures/gnuplot.h"
#include "sluice/io/figures/plot.h"
#include "sluice/io/reading.h"

extern char** environ;  // POSIX declares it in no header.

namespace sluice::plot {
namespace {

// A program's standard streams are nameless files. Pipes could fill up, or raise SIGPIPE in the
// user's process.
class Stream {
 public:
  explicit Stream(std::string_view text = "") {
    const bool ready = file_ != nullptr &&
                       std::fwrite(text.data(), 1, text.size(), file_.get()) == text.size() &&
                       std::fseek(file_.get(), 0, SEEK_SET) == 0;
    require<errors::ResourceExhaustedError>(ready, "can't write a temporary file");
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string contents() const {
    std::string text(std::max<off_t>(lseek(descriptor(), 0, SEEK_END), 0), '\0');
    require<errors::DataLossError>(
        pread(descriptor(), text.data(), text.size(), 0) == std::ssize(text),
        "can't read a temporary file");
    return text;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{std::tmpfile(), std::fclose};
};

// Runs a command, without a shell, and gives what it prints. `package` is what installs it.
std::string run_filter(std::vector<std::string> command, std::string_view input,
                       std::string_view package) {
  const std::string& program = command[0];
  const std::array streams = {Stream(input), Stream(), Stream()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; ++i)
    posix_spawn_file_actions_adddup2(&actions, streams[i].descriptor(), i);
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require<errors::UnavailableError>(error == 0, "can't run ", program, " (",
                                    std::generic_category().message(error),
                                    "); on Debian or Ubuntu: sudo apt install ", package);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) fail<errors::InternalError>(program, " failed: ", streams[2].contents());
  return streams[1].contents();
}

std::string format_of(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  require(extension == ".svg" || extension == ".png", "can't draw to ", path.string(),
          ": the name should end in .svg or .png");
  return extension.substr(1);
}

}  // namespace

// gnuplot runs `commands` and expands @macros before it reads escapes, so escaping every byte
// leaves it nothing to act on.
std::string detail::literal(std::string_view text) {
  std::string result = "\"";
  for (const unsigned char byte : io::detail::to_utf8(text, "UTF-8")) {
    const bool is_unprintable = absl::ascii_iscntrl(byte) && byte != '\n';
    absl::StrAppendFormat(&result, "\\%03o", is_unprintable ? ' ' : byte);
  }
  return result + '"';
}

Figure::Figure(std::vector<Panel> panels) : panels_(std::move(panels)) {
  require(!panels_.empty(), "a figure needs something to show");
  for (const Panel& panel : panels_) {
    require(panel.width > 0 && panel.height > 0, "can't draw on ", panel.width, " by ",
            panel.height, " pixels");
    width_ = std::max(width_, panel.left + panel.width);
    height_ = std::max(height_, panel.top + panel.height);
  }
  constexpr int kLongestSide = 16000;
  require(std::max(width_, height_) <= kLongestSide, "the figure would have ", width_, " by ",
          height_, " pixels; the limit is ", kLongestSide, " a side");
}

void Figure::save(const std::filesystem::path& path) const {
  // PNGs get twice the pixels, to look sharp on dense screens. Cairo's points are 4/3 of SVG's.
  const std::string terminal = format_of(path) == "svg"
                                   ? cat("svg size ", width_, ',', height_, " font 'sans-serif,13'")
                                   : cat("pngcairo size ", 2 * width_, ',', 2 * height_,
                                         " font 'sans,13' fontscale 1.5 linewidth 2 pointscale 2");
  std::string script = cat("set encoding utf8\nset terminal ", terminal,
                           " noenhanced background 'white'\nset multiplot\n");
  const double width = width_;
  const double height = height_;
  for (const Panel& panel : panels_) {
    script += cat("reset\nset format '%g'\nset origin ", panel.left / width, ',',
                  1 - (panel.top + panel.height) / height, "\nset size ", panel.width / width, ',',
                  panel.height / height, '\n', panel.commands);
  }
  script += "unset multiplot\n";
  // -d keeps the user's ~/.gnuplot out. Unless it is named as a file, input is read byte by byte.
  write_file(path, run_filter({"gnuplot", "-d", "/dev/stdin"}, script, "gnuplot-nox"));
}

void save_graphviz(const std::string& dot, const std::filesystem::path& path) {
  write_file(path, path.extension() == ".dot"
                       ? dot
                       : run_filter({"dot", "-T" + format_of(path)}, dot, "graphviz"));
}

}  // namespace sluice::plot
