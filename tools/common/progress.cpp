#include "common/progress.hpp"

#include <fmt/format.h>

#include <condition_variable>
#include <system_error>
#include <utility>

#include "common/console.hpp"

namespace xdna_gemm::cli {

Progress::Progress(std::string activity, std::FILE* stream, std::chrono::milliseconds quiet_time)
    : activity_(std::move(activity)) {
  try {
    printer_ =
        std::jthread([=, this](const std::stop_token& stop) { print_until(stop, stream, quiet_time); });
  } catch (const std::system_error&) {
    return;  // with no thread to spare, the work goes on in silence
  }
}

void Progress::set(std::string activity) {
  const std::scoped_lock lock(mutex_);
  activity_ = std::move(activity);
}

void Progress::print_until(const std::stop_token& stop, std::FILE* stream,
                           std::chrono::milliseconds quiet_time) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  const auto stopped = [&] { return stop.stop_requested(); };
  std::condition_variable_any timer;
  std::unique_lock lock(mutex_);
  if (timer.wait_for(lock, stop, quiet_time, stopped)) return;
  const auto text = [&] {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return fmt::format("{} ({:.0f} s)", activity_, elapsed.count());
  };
  ProgressLine line(stream);
  line.show_now(text());
  while (!timer.wait_for(lock, stop, 200ms, stopped)) line.show(text());
}

}  // namespace xdna_gemm::cli
