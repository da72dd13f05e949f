// Causal self-attention in f32. Scores exist for one block of queries at a time, and the backward pass
// computes them again, so memory is linear in the context.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "model/activation.hpp"
#include "xdna_gemm/context.hpp"

namespace finetune {

// What one layer's attention is like.
struct AttentionShape {
  Index heads = 1;
  Index key_heads = 1;  // divides heads
  Index head_channels = 1;
  float scale = 1;   // of the scores
  Index window = 0;  // a query sees itself and the window - 1 positions before it; with 0, all before it

  Index first_key(Index position) const {
    return window == 0 ? 0 : std::max<Index>(0, position - window + 1);
  }
};

// The parts of a matrix that has queries, keys and values side by side, each with its heads side by side.
struct Qkv {
  Qkv(MatrixView<float> all, const AttentionShape& shape)
      : queries(all.block(0, 0, all.rows, shape.heads * shape.head_channels)),
        keys(all.block(0, queries.cols, all.rows, shape.key_heads * shape.head_channels)),
        values(all.block(0, queries.cols + keys.cols, all.rows, keys.cols)),
        queries_and_keys(all.block(0, 0, all.rows, queries.cols + keys.cols)) {}

  MatrixView<float> queries;
  MatrixView<float> keys;
  MatrixView<float> values;
  MatrixView<float> queries_and_keys;
};

class Attention {
 public:
  // Takes only the thread count and the CPU target from `context`.
  explicit Attention(const xdna_gemm::Context& context);

  // If `output` has fewer rows than `qkv`, there is one sequence, and its first rows serve as keys and values
  // only.
  void forward(const AttentionShape& shape, const Qkv& qkv, std::span<const Stretch> sequences,
               MatrixView<float> output);

  void backward(const AttentionShape& shape, const Qkv& qkv, std::span<const Stretch> sequences,
                MatrixView<const float> d_output, const Qkv& d_qkv);

 private:
  struct Scratch {
    std::vector<float> probabilities;
    std::vector<float> d_scores;
  };

  template <class T>
  MatrixView<T> head_of(MatrixView<T> matrix, Index head, Stretch rows) const;
  MatrixView<float> probabilities(MatrixView<const float> queries, MatrixView<const float> keys);
  void add_up_groups(MatrixView<const float> by_query_head, MatrixView<float> by_key_head) const;
  Scratch& own_scratch();

  AttentionShape shape_;  // of the call in hand
  int threads_;
  xdna_gemm::Context f32_;  // each head is one thread's work
  std::vector<Scratch> scratch_;
  Activation d_keys_;  // where heads share keys and values: what each of them adds to their gradient
  Activation d_values_;
};

}  // namespace finetune
