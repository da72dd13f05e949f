// Causal self-attention in f32. Scores exist for one block of queries at a time, and the backward pass
// computes them again, so memory is linear in the context.
#pragma once

#include <span>
#include <vector>

#include "model/activation.hpp"
#include "model/config.hpp"
#include "xdna_gemm/context.hpp"

namespace finetune {

// The parts of a matrix that has queries, keys and values side by side, each with its heads side by side.
struct Qkv {
  Qkv(MatrixView<float> all, const Config& config)
      : queries(all.block(0, 0, all.rows, config.query_channels())),
        keys(all.block(0, queries.cols, all.rows, config.key_channels())),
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
  Attention(const Config& config, const xdna_gemm::Context& context);

  // If `output` has fewer rows than `qkv`, there is one sequence, and its first rows serve as keys and values
  // only.
  void forward(const Qkv& qkv, std::span<const Stretch> sequences, MatrixView<float> output);

  void backward(const Qkv& qkv, std::span<const Stretch> sequences, MatrixView<const float> d_output,
                const Qkv& d_qkv);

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

  Index heads_;
  Index head_channels_;
  int threads_;
  xdna_gemm::Context f32_;  // each head is one thread's work
  std::vector<Scratch> scratch_;
  Activation d_keys_;  // where heads share keys and values: what each of them adds to their gradient
  Activation d_values_;
};

}  // namespace finetune
