// Results go to standard output, and progress to standard error. Nothing here throws: a closed pipe or
// terminal must not cost a run its checkpoint.
#pragma once

#include <chrono>
#include <cstdio>
#include <string>
#include <string_view>

namespace xdna_gemm::cli {

void print(std::string_view text);
void note(std::string_view line);

// Such as "42 s", "3 min 05 s" and "2 h 10 min".
std::string format_duration(double seconds);

// A terminal shows one line, which is erased at the end. Elsewhere a line is added every few seconds.
class ProgressLine {
 public:
  explicit ProgressLine(std::FILE* stream = stderr) : stream_(stream) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // Does nothing if the line is still fresh.
  void show(std::string_view text);
  void show_now(std::string_view text);

 private:
  std::FILE* stream_;
  std::chrono::steady_clock::time_point shown_ = std::chrono::steady_clock::now();
};

}  // namespace xdna_gemm::cli
