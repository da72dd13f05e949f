// While one of these exists, Ctrl-C, SIGTERM and SIGHUP only ask the program to stop.
#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace finetune {

class StopSignals {
 public:
  StopSignals() {
    for (Handler& handler : previous_) {
      handler.action = std::signal(handler.signal, [](int signal) { received_ = signal; });
      if (handler.signal == SIGHUP && handler.action == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // nohup
    }
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    for (const Handler& handler : previous_) std::signal(handler.signal, handler.action);
  }

  // The signal's number, or 0.
  static int received() { return received_; }
  static void forget() { received_ = 0; }

 private:
  struct Handler {
    int signal;
    void (*action)(int);
  };

  static inline std::atomic<int> received_ = 0;
  // Ctrl-C also ends the `tee` that the output goes through, and SIGPIPE comes of that.
  std::array<Handler, 4> previous_{{{SIGINT}, {SIGTERM}, {SIGHUP}, {SIGPIPE}}};
};

}  // namespace finetune
