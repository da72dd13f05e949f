#include "model/attention.hpp"

#include <omp.h>

#include <cmath>

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace gpt2 {
namespace {

// Enough to repay packing the keys for each block, while a block's scores stay in the L2 cache.
constexpr Index block_queries = 96;

// One sequence's part of one head. Each is [context, head size].
template <class T>
struct Head {
  Head(MatrixView<T> qkv, Index context, Index heads, Index task) {
    const Index channels = qkv.cols / 3;
    const Index size = channels / heads;
    const auto part = [&](Index which) {
      return qkv.block(task / heads * context, which * channels + task % heads * size, context, size);
    };
    queries = part(0);
    keys = part(1);
    values = part(2);
  }

  MatrixView<T> queries;
  MatrixView<T> keys;
  MatrixView<T> values;
};

template <class T>
MatrixView<T> rows_between(MatrixView<T> matrix, Index begin, Index end) {
  return matrix.block(begin, 0, end - begin, matrix.cols);
}

float score_scale(Index head_size) { return 1 / std::sqrt(static_cast<float>(head_size)); }

// The stride is an odd number of cache lines, so that a column's elements fall in different sets.
MatrixView<float> scratch_matrix(std::vector<float>& memory, Index rows, Index cols) {
  const Index stride = xdna_gemm::round_up(cols, 32) + 16;
  if (std::ssize(memory) < rows * stride) memory.resize(rows * stride);
  return {memory.data(), rows, cols, stride, 1};
}

// The queries are those of the last positions of the keys.
Index visible_keys(MatrixView<const float> scores, Index row) { return scores.cols - scores.rows + row + 1; }

}  // namespace

Attention::Attention(Index heads, const xdna_gemm::Context& context)
    : heads_(heads),
      threads_(context.threads()),
      f32_({.backend = xdna_gemm::Backend::cpu,
            .design = {.format = xdna_gemm::Format::f32},
            .threads = 1,
            .cpu_target = std::string(context.cpu_target())}),
      scratch_(threads_) {}

Attention::Scratch& Attention::own_scratch() { return scratch_[omp_get_thread_num()]; }

MatrixView<float> Attention::probabilities(MatrixView<const float> queries, MatrixView<const float> keys) {
  const MatrixView<float> scores = scratch_matrix(own_scratch().probabilities, queries.rows, keys.rows);
  f32_.gemm(queries, keys.transposed(), scores, {.alpha = score_scale(keys.cols)});
  for (Index row = 0; row < scores.rows; ++row) {
    const Index visible = visible_keys(scores, row);
    rows::softmax(row_of(scores, row).first(visible));
    std::ranges::fill(row_of(scores, row).subspan(visible), 0.0F);
  }
  return scores;
}

void Attention::forward(MatrixView<const float> qkv, Index context, MatrixView<float> output, Index cached) {
  parallel_for(qkv.rows / context * heads_, threads_, [&](Index task) {
    const Head head(qkv, context, heads_, task);
    const Index size = head.keys.cols;
    const MatrixView<float> result =
        output.block(task / heads_ * (context - cached), task % heads_ * size, context - cached, size);
    for (Index begin = cached; begin < context; begin += block_queries) {
      const Index end = std::min(context, begin + block_queries);
      f32_.gemm(probabilities(rows_between(head.queries, begin, end), rows_between(head.keys, 0, end)),
                rows_between(head.values, 0, end), rows_between(result, begin - cached, end - cached));
    }
  });
}

void Attention::backward(MatrixView<const float> qkv, Index context, MatrixView<const float> d_output,
                         MatrixView<float> d_qkv) {
  parallel_for(qkv.rows / context * heads_, threads_, [&](Index task) {
    const Head head(qkv, context, heads_, task);
    const Head d_head(d_qkv, context, heads_, task);
    const Index size = head.keys.cols;
    const MatrixView<const float> d_result =
        d_output.block(task / heads_ * context, task % heads_ * size, context, size);
    // Backwards, so that the first block sees every key and sets every row of their gradients.
    for (Index end = context; end > 0; end -= block_queries) {
      const Index begin = std::max<Index>(0, end - block_queries);
      const float beta = end == context ? 0 : 1;
      const auto block = [&](auto matrix) { return rows_between(matrix, begin, end); };
      const auto seen = [&](auto matrix) { return rows_between(matrix, 0, end); };

      const MatrixView<float> weights = probabilities(block(head.queries), seen(head.keys));  // [block, seen]
      const MatrixView<float> d_scores = scratch_matrix(own_scratch().d_scores, weights.rows, weights.cols);
      f32_.gemm(weights.transposed(), block(d_result), seen(d_head.values), {.beta = beta});
      f32_.gemm(block(d_result), seen(head.values).transposed(), d_scores, {.alpha = score_scale(size)});
      for (Index row = 0; row < weights.rows; ++row)
        rows::softmax_backward(row_of(weights, row), row_of(d_scores, row));
      f32_.gemm(d_scores, seen(head.keys), block(d_head.queries));
      f32_.gemm(d_scores.transposed(), block(head.queries), seen(d_head.keys), {.beta = beta});
    }
  });
}

}  // namespace gpt2
