// A sign of life on stderr while long work runs. Work that ends within a second prints nothing.
#pragma once

#include <chrono>
#include <cstdio>
#include <mutex>
#include <string>
#include <thread>

namespace xdna_gemm::cli {

// A ProgressLine that a thread keeps up, for work that cannot report by itself.
class Progress {
 public:
  explicit Progress(std::string activity, std::FILE* stream = stderr,
                    std::chrono::milliseconds quiet_time = std::chrono::seconds(1));

  void set(std::string activity);

 private:
  void print_until(const std::stop_token& stop, std::FILE* stream, std::chrono::milliseconds quiet_time);

  std::mutex mutex_;
  std::string activity_;
  std::jthread printer_;  // last, so that it stops first
};

}  // namespace xdna_gemm::cli
