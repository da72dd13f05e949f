// Where the time goes.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <string_view>

#include "xdna_gemm/out_of_phase.hpp"

namespace finetune {

enum class Phase {
  gemm_forward,
  gemm_dx,
  gemm_dw,
  attention,
  layer_norm,
  cross_entropy,
  elementwise,
  optimiser,
  adapters
};

inline constexpr std::array<std::string_view, 9> phase_names{
    "GEMM forward",  "GEMM dX",           "GEMM dW",   "attention", "norms",
    "cross-entropy", "other elementwise", "optimiser", "adapters"};

struct Profile {
  std::array<double, phase_names.size()> seconds{};

  // Calls `work`, charging its time to `phase`, but for the turns that another pass takes meanwhile.
  template <class Work>
  void time(Phase phase, const Work& work) {
    const auto own_seconds = [] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count() -
             xdna_gemm::seconds_out_of_turn();
    };
    const double start = own_seconds();
    work();
    seconds[static_cast<std::size_t>(phase)] += own_seconds() - start;
  }

  void operator+=(const Profile& other) {
    for (std::size_t phase = 0; phase < seconds.size(); ++phase) seconds[phase] += other.seconds[phase];
  }
};

}  // namespace finetune
