// Trains two layers on the halves of each batch, out of phase: while the NPU multiplies for one half, the CPU
// runs the other half's own code. Give a bundle as the argument to use the NPU in place of the simulator.

#include "xdna_gemm/out_of_phase.hpp"

#include <array>
#include <cmath>
#include <cstdio>
#include <random>

#include "xdna_gemm/context.hpp"

using xdna_gemm::Matrix;

constexpr xdna_gemm::Index tokens = 256;  // in each half
constexpr xdna_gemm::Index channels = 32;

struct Half {
  Matrix<float> x{tokens, channels};
  Matrix<float> hidden{tokens, channels};
  Matrix<float> error{tokens, channels};
  Matrix<float> gradient{channels, channels};
  double loss = 0;

  // Plain code, which knows nothing of the other half. It learns to give x back.
  void backward(const xdna_gemm::Context& npu, const Matrix<float>& frozen, const Matrix<float>& head) {
    npu.gemm(x, frozen.transposed(), hidden);
    for (float& value : hidden.values()) value = std::tanh(value);
    error = x;
    npu.gemm(hidden, head.transposed(), error, {.beta = -1});
    loss = 0;
    for (const float value : error.values()) loss += value * value / (2 * tokens * channels);
    npu.gemm(error.transposed(), hidden, gradient, {.alpha = 1.0F / (2 * tokens)});
  }
};

int main(int argc, char** argv) {
  const xdna_gemm::Context npu(argc > 1 ? xdna_gemm::ContextOptions{.manifest = argv[1]}
                                        : xdna_gemm::ContextOptions{.backend = xdna_gemm::Backend::sim});
  Matrix<float> frozen(channels, channels);
  Matrix<float> head(channels, channels);
  std::array<Half, 2> halves;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (float& value : frozen.values()) value = normal(random) / 8;

  for (int step = 0; step <= 40; ++step) {
    for (Half& half : halves) {
      for (float& value : half.x.values()) value = normal(random);
    }
    xdna_gemm::run_out_of_phase(2, [&](int part) { halves[part].backward(npu, frozen, head); });
    for (const Half& half : halves) {
      for (std::size_t i = 0; i < head.values().size(); ++i) head.values()[i] -= half.gradient.values()[i];
    }
    if (step % 10 == 0) std::printf("step %2d  loss %.4f\n", step, halves[0].loss + halves[1].loss);
  }
}
