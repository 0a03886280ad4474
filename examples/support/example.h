#pragma once

#include <chrono>
#include <string>

// What the examples share, none of which is about Sluice.
namespace example {

/// Parses the flags and calls `body`. An exception ends in its message and the exit status 1.
/// `about` heads the text of `--help`.
int main(int argc, char** argv, const std::string& about, void (*body)());

/// Times a training loop from the moment that it is made.
class Progress {
 public:
  explicit Progress(int steps) : steps_(steps) {}

  /// Prints a line such as `step 300/20000, 2 s, 1 min 58 s left: accuracy 0.9400`.
  void report(int steps_done, const std::string& measure, double value) const;

 private:
  int steps_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace example
