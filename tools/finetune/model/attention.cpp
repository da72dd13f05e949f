#include "model/attention.hpp"

#include "model/backends.hpp"
#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {
namespace {

// Enough to repay packing the keys for each block, while a block's scores stay in the L2 cache.
constexpr Index block_queries = 96;

// The stride is an odd number of cache lines, so that a column's elements fall in different sets.
MatrixView<float> scratch_matrix(std::vector<float>& memory, Index rows, Index cols) {
  const Index stride = xdna_gemm::round_up(cols, 32) + 16;
  if (std::ssize(memory) < rows * stride) memory.resize(rows * stride);
  return {memory.data(), rows, cols, stride, 1};
}

// The queries are those of the last positions of the keys.
Index visible_keys(MatrixView<const float> scores, Index row) { return scores.cols - scores.rows + row + 1; }

}  // namespace

Attention::Attention(const xdna_gemm::Context& context)
    : threads_(context.threads()),
      f32_(cpu_context(context, xdna_gemm::Format::f32, 1)),
      scratch_(threads_) {}

Attention::Scratch& Attention::own_scratch() { return scratch_[thread_number]; }

MatrixView<float> Attention::probabilities(MatrixView<const float> queries, MatrixView<const float> keys) {
  const MatrixView<float> scores = scratch_matrix(own_scratch().probabilities, queries.rows, keys.rows);
  f32_.gemm(queries, keys.transposed(), scores, {.alpha = shape_.scale});
  for (Index row = 0; row < scores.rows; ++row) {
    const Index visible = visible_keys(scores, row);
    const Index first = shape_.first_key(visible - 1);
    std::ranges::fill(row_of(scores, row).first(first), 0.0F);
    rows::softmax(row_of(scores, row).subspan(first, visible - first));
    std::ranges::fill(row_of(scores, row).subspan(visible), 0.0F);
  }
  return scores;
}

// What a query's head reads or writes in `matrix`, which may have fewer heads.
template <class T>
MatrixView<T> Attention::head_of(MatrixView<T> matrix, Index head, Stretch rows) const {
  const Index group = shape_.heads * shape_.head_channels / matrix.cols;
  return matrix.block(rows.begin, head / group * shape_.head_channels, rows.size(), shape_.head_channels);
}

void Attention::forward(const AttentionShape& shape, const Qkv& qkv, std::span<const Stretch> sequences,
                        MatrixView<float> output) {
  shape_ = shape;
  const Index cached = qkv.queries.rows - output.rows;
  parallel_for(std::ssize(sequences) * shape_.heads, threads_, [&](Index task) {
    const Stretch sequence = sequences[task / shape_.heads];
    const Index head = task % shape_.heads;
    for (Index begin = sequence.begin + cached; begin < sequence.end; begin += block_queries) {
      const Index end = std::min(sequence.end, begin + block_queries);
      const Stretch seen{sequence.begin + shape.first_key(begin - sequence.begin), end};
      f32_.gemm(probabilities(head_of(qkv.queries, head, {begin, end}), head_of(qkv.keys, head, seen)),
                head_of(qkv.values, head, seen), head_of(output, head, {begin - cached, end - cached}));
    }
  });
}

void Attention::backward(const AttentionShape& shape, const Qkv& qkv, std::span<const Stretch> sequences,
                         MatrixView<const float> d_output, const Qkv& d_qkv) {
  shape_ = shape;
  const bool grouped = qkv.keys.cols < qkv.queries.cols;
  const MatrixView<float> d_keys = grouped ? d_keys_.resize(d_output.rows, d_output.cols) : d_qkv.keys;
  const MatrixView<float> d_values = grouped ? d_values_.resize(d_output.rows, d_output.cols) : d_qkv.values;
  parallel_for(std::ssize(sequences) * shape_.heads, threads_, [&](Index task) {
    const Stretch sequence = sequences[task / shape_.heads];
    for (Index row = 0; row < sequence.size(); ++row) {
      for (const MatrixView<float> sums : {d_keys, d_values})
        std::ranges::fill(row_of(head_of(sums, task % shape.heads, sequence), row), 0.0F);
    }
    for (Index end = sequence.end; end > sequence.begin; end -= block_queries) {
      const Index begin = std::max(sequence.begin, end - block_queries);
      const Index first = sequence.begin + shape.first_key(begin - sequence.begin);
      const auto block = [&](auto matrix) { return head_of(matrix, task % shape_.heads, {begin, end}); };
      const auto seen = [&](auto matrix) { return head_of(matrix, task % shape_.heads, {first, end}); };

      const MatrixView<float> weights = probabilities(block(qkv.queries), seen(qkv.keys));  // [block, seen]
      const MatrixView<float> d_scores = scratch_matrix(own_scratch().d_scores, weights.rows, weights.cols);
      f32_.gemm(weights.transposed(), block(d_output), seen(d_values), {.beta = 1});
      f32_.gemm(block(d_output), seen(qkv.values).transposed(), d_scores, {.alpha = shape_.scale});
      for (Index row = 0; row < weights.rows; ++row)
        rows::softmax_backward(row_of(weights, row), row_of(d_scores, row));
      f32_.gemm(d_scores, seen(qkv.keys), block(d_qkv.queries));
      f32_.gemm(d_scores.transposed(), block(qkv.queries), seen(d_keys), {.beta = 1});
    }
  });
  if (!grouped) return;
  add_up_groups(d_keys, d_qkv.keys);
  add_up_groups(d_values, d_qkv.values);
}

void Attention::add_up_groups(MatrixView<const float> by_query_head, MatrixView<float> by_key_head) const {
  parallel_for(by_key_head.rows, threads_, [&](Index row) {
    std::ranges::fill(row_of(by_key_head, row), 0.0F);
    for (Index head = 0; head < shape_.heads; ++head) {
      const auto of_head = [&](auto matrix) { return row_of(head_of(matrix, head, {row, row + 1}), 0); };
      rows::add(of_head(by_query_head), of_head(by_key_head));
    }
  });
}

}  // namespace finetune
