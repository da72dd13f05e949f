// Threads that stand in for OpenMP's, whose barriers wait for every thread, with a core or without.
//
// A leader takes any turn that its deputy has not begun, and lends its core to one that has lost its own in
// the middle of a turn. A deputy without work soon sleeps, and serves whichever leader needs it next.
#pragma once

#include <chrono>

#include "src/runtime/team.hpp"

namespace xdna_gemm {

void lead_deputies(int threads, TeamWork work);

// The start of one wait, which a thread spends awake. A leader meanwhile looks after its deputies.
class Vigil {
 public:
  Vigil() = default;
  ~Vigil();
  Vigil(const Vigil&) = delete;
  Vigil& operator=(const Vigil&) = delete;

  // False once the thread should sleep.
  bool goes_on();

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point last_look_ = start_;
};

}  // namespace xdna_gemm
