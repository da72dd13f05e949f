// A function that can be left and resumed, on the thread that resumes it. A second thread would lead a second
// OpenMP team, which would spin on the cores that the first needs.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <functional>

namespace xdna_gemm {

class Fiber {
 public:
  // `body` must not throw, and must have ended or not begun when this is destroyed.
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Runs the body until it calls suspend() or ends.
  void resume();
  void suspend();

  bool has_ended() const { return ended_; }

 private:
  // One end of a switch.
  struct Side {
    ucontext_t registers{};
    const void* stack = nullptr;  // the rest is for the sanitizers
    std::size_t stack_bytes = 0;
    void* asan_frames = nullptr;
    void* tsan_state = nullptr;
  };

  static void enter();
  static void arrive(Side& here, Side& from);
  void switch_sides(Side& from, Side& to) const;

  std::function<void()> body_;
  void* mapping_;
  Side inside_;
  Side outside_;
  bool ended_ = false;
};

}  // namespace xdna_gemm
