// Causal self-attention in f32. Scores exist for one block of queries at a time, and the backward pass
// computes them again, so memory is linear in the context.
//
// `qkv` is [tokens, 3 channels]: queries, keys and values side by side, each with its heads side by side.
#pragma once

#include <vector>

#include "common.hpp"
#include "xdna_gemm/context.hpp"

namespace gpt2 {

class Attention {
 public:
  // Takes only the thread count and the CPU target from `context`.
  Attention(Index heads, const xdna_gemm::Context& context);

  // `qkv` holds sequences of `context` tokens. The first `cached` of each serve as keys and values only, and
  // have no row in `output`.
  void forward(MatrixView<const float> qkv, Index context, MatrixView<float> output, Index cached = 0);

  void backward(MatrixView<const float> qkv, Index context, MatrixView<const float> d_output,
                MatrixView<float> d_qkv);

 private:
  struct Scratch {
    std::vector<float> probabilities;
    std::vector<float> d_scores;
  };

  MatrixView<float> probabilities(MatrixView<const float> queries, MatrixView<const float> keys);
  Scratch& own_scratch();

  Index heads_;
  int threads_;
  xdna_gemm::Context f32_;  // each head is one thread's work
  std::vector<Scratch> scratch_;
};

}  // namespace gpt2
