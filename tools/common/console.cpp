#include "common/console.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>

namespace xdna_gemm::cli {
namespace {

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0; }

void replace_line(std::FILE* stream, std::string_view text, std::string_view end) {
  std::fputs(fmt::format("{}{}{}", is_terminal(stream) ? "\r\x1B[K" : "", text, end).c_str(), stream);
  std::fflush(stream);
}

}  // namespace

void print(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void note(std::string_view line) { replace_line(stderr, line, "\n"); }

std::string format_duration(double seconds) {
  const long long whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

ProgressLine::~ProgressLine() { replace_line(stream_, "", ""); }

void ProgressLine::show(std::string_view text) {
  using namespace std::chrono_literals;
  if (std::chrono::steady_clock::now() - shown_ >= (is_terminal(stream_) ? 100ms : 3000ms)) show_now(text);
}

void ProgressLine::show_now(std::string_view text) {
  shown_ = std::chrono::steady_clock::now();
  replace_line(stream_, text, is_terminal(stream_) ? "" : "\n");
}

}  // namespace xdna_gemm::cli
