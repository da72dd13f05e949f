// Causal self-attention in f32. Scores exist for one block of queries at a time, and the backward pass
// computes them again, so memory is linear in the context.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "model/activation.hpp"
#include "model/config.hpp"
#include "model/key_cache.hpp"

namespace finetune {

// The parts of a matrix that has queries, keys and values side by side, each with its heads side by side.
struct Qkv {
  Qkv(MatrixView<float> all, const AttentionDescription& shape)
      : queries(all.block(0, 0, all.rows, shape.query_channels())),
        keys(all.block(0, queries.cols, all.rows, shape.key_channels())),
        values(all.block(0, queries.cols + keys.cols, all.rows, keys.cols)),
        queries_and_keys(all.block(0, 0, all.rows, queries.cols + keys.cols)) {}

  MatrixView<float> queries;
  MatrixView<float> keys;
  MatrixView<float> values;
  MatrixView<float> queries_and_keys;
};

class Attention {
 public:
  explicit Attention(int threads);
  ~Attention();

  // `log_totals` gets log(sum(exp(scores))), in a column for each head.
  void forward(const AttentionDescription& shape, const Qkv& qkv, std::span<const Stretch> sequences,
               MatrixView<float> output, MatrixView<float> log_totals);

  // The same, with the same bits, for one sequence that goes on from `cache` and joins it.
  void forward(const AttentionDescription& shape, const Qkv& qkv, KeyCache& cache, MatrixView<float> output,
               MatrixView<float> log_totals);

  // Takes both results of forward().
  void backward(const AttentionDescription& shape, const Qkv& qkv, std::span<const Stretch> sequences,
                MatrixView<const float> output, MatrixView<const float> log_totals,
                MatrixView<const float> d_output, const Qkv& d_qkv);

 private:
  class Worker;

  int threads_;
  std::vector<Worker> workers_;
  Activation other_parts_;  // what all but a sequence's first part add to the gradient of its keys and values
};

}  // namespace finetune
