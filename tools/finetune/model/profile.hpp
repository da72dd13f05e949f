// Where the time goes.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <string_view>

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

  // Calls `work`, charging its time to `phase`.
  template <class Work>
  void time(Phase phase, const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds[static_cast<std::size_t>(phase)] +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

}  // namespace finetune
