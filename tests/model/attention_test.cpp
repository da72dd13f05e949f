#include "model/attention.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/loops.hpp"
#include "tests/model/each_target.hpp"
#include "tests/support/matrices.hpp"

namespace finetune::test {
namespace {

using xdna_gemm::test::count_differences;

struct Attended {
  Matrix<float> output;
  Matrix<float> d_qkv;
};

struct AttentionTrial {
  AttentionTrial(const AttentionDescription& its_shape, std::initializer_list<Index> lengths)
      : shape(its_shape) {
    Index rows = 0;
    for (const Index length : lengths) {
      sequences.push_back({rows, rows + length});
      rows += length;
    }
    xdna_gemm::test::Random random(3);
    qkv = xdna_gemm::test::gaussian(random, rows, (shape.heads + 2 * shape.key_heads) * shape.head_channels);
    d_output = xdna_gemm::test::gaussian(random, rows, shape.heads * shape.head_channels);
  }

  Attended run(int threads) {
    Attended result{d_output, qkv};  // whatever they hold must be replaced
    Matrix<float> log_totals(qkv.rows(), shape.heads);
    Attention attention(threads);
    attention.forward(shape, {qkv, shape}, sequences, result.output, log_totals);
    attention.backward(shape, {qkv, shape}, sequences, result.output, log_totals, d_output,
                       {result.d_qkv, shape});
    return result;
  }

  // Of some rows of the first sequence, after those before them have filled a cache.
  Matrix<float> continued(Stretch fresh) {
    Attention attention(2);
    KeyCache cache;
    Matrix<float> output;
    for (const Stretch rows : {Stretch{0, fresh.begin}, fresh}) {
      output = Matrix<float>(rows.size(), d_output.cols());
      Matrix<float> log_totals(rows.size(), shape.heads);
      attention.forward(shape, {rows_of(qkv.view(), rows), shape}, cache, output, log_totals);
    }
    return output;
  }

  AttentionDescription shape;
  std::vector<Stretch> sequences;
  Matrix<float> qkv;
  Matrix<float> d_output;
};

// The definition and its derivatives, in f64, one query at a time.
struct PlainAttention {
  explicit PlainAttention(const AttentionTrial& trial)
      : output(trial.qkv.rows(), trial.d_output.cols()), d_qkv(trial.qkv.rows(), trial.qkv.cols()) {
    for (const Stretch& sequence : trial.sequences) {
      for (Index row = sequence.begin; row < sequence.end; ++row) {
        const Index window = trial.shape.window == 0 ? sequence.size() : trial.shape.window;
        for (Index head = 0; head < trial.shape.heads; ++head)
          attend(trial, head, row, std::max(sequence.begin, row + 1 - window));
      }
    }
  }

  void attend(const AttentionTrial& trial, Index head, Index row, Index first) {
    const auto [heads, key_heads, size, scale, window, rotary] = trial.shape;
    const float* const query = &trial.qkv(row, head * size);
    const float* const d_out = &trial.d_output(row, head * size);
    const Index k = (heads + head / (heads / key_heads)) * size;
    const Index v = k + key_heads * size;
    std::vector<double> weights(row + 1);
    std::vector<double> d_weights(row + 1);
    double total = 0;
    double expected = 0;
    for (Index key = first; key <= row; ++key) {
      const float* const other = &trial.qkv(key, 0);
      double score = 0;
      for (Index c = 0; c < size; ++c) {
        score += double{query[c]} * other[k + c];
        d_weights[key] += double{d_out[c]} * other[v + c];
      }
      total += weights[key] = std::exp(scale * score);
      expected += weights[key] * d_weights[key];
    }
    double* const out = &output(row, head * size);
    double* const d_query = &d_qkv(row, head * size);
    for (Index key = first; key <= row; ++key) {
      const float* const other = &trial.qkv(key, 0);
      double* const d_other = &d_qkv(key, 0);
      const double weight = weights[key] / total;
      const double d_score = scale * weight * (d_weights[key] - expected / total);
      for (Index c = 0; c < size; ++c) {
        out[c] += weight * other[v + c];
        d_query[c] += d_score * other[k + c];
        d_other[k + c] += d_score * query[c];
        d_other[v + c] += weight * d_out[c];
      }
    }
  }

  Matrix<double> output;
  Matrix<double> d_qkv;
};

// Counts the elements that are off by more than `tolerance` times the largest.
Index count_outliers(const Matrix<float>& actual, const Matrix<double>& expected, double tolerance) {
  const double largest = std::max(std::ranges::max(expected.values()), -std::ranges::min(expected.values()));
  Index count = 0;
  for (std::size_t i = 0; i < actual.values().size(); ++i)
    count += std::abs(actual.values()[i] - expected.values()[i]) <= tolerance * largest ? 0 : 1;
  return count;
}

std::vector<AttentionTrial> attention_trials() {
  return {{{.heads = 2, .key_heads = 2, .head_channels = 2, .scale = 1}, {131, 1, 2}},
          {{.heads = 6, .key_heads = 2, .head_channels = 22, .scale = 0.3F}, {50, 23}},
          {{.heads = 4, .key_heads = 1, .head_channels = 8, .scale = 0.25F, .window = 110}, {233, 9}},
          {{.heads = 3, .key_heads = 1, .head_channels = 80, .scale = 0.1F, .window = 7}, {70}},
          {{.heads = 1, .key_heads = 1, .head_channels = 16, .scale = 0.25F, .window = 1}, {67}},
          {{.heads = 71, .key_heads = 1, .head_channels = 3, .scale = 0.5F, .window = 5}, {9}},
          {{.heads = 2, .key_heads = 1, .head_channels = 256, .scale = 0.0625F}, {11}}};
}

}  // namespace

TEST_CASE("attention and its gradients match their definition for any heads and scale and window") {
  for (AttentionTrial& trial : attention_trials()) {
    const AttentionDescription& shape = trial.shape;
    INFO(shape.heads, " heads of ", shape.head_channels, ", window ", shape.window);
    const PlainAttention plain(trial);
    // A key's gradient has passed through three sums over the channels, two over the keys and one over the
    // queries. Their errors add as a random walk; this allows four times that.
    const Index terms =
        3 * shape.head_channels + (2 + shape.heads / shape.key_heads) * trial.sequences[0].size();
    const double tolerance = 4 * std::sqrt(terms) * xdna_gemm::test::rounding_bound(1);
    for_each_target([&] {
      const Attended result = trial.run(2);
      CHECK(count_outliers(result.output, plain.output, tolerance) == 0);
      CHECK(count_outliers(result.d_qkv, plain.d_qkv, tolerance) == 0);
    });
  }
}

TEST_CASE("attention has the same bits on any number of threads and from a cache") {
  for (AttentionTrial& trial : attention_trials()) {
    INFO(trial.shape.heads, " heads of ", trial.shape.head_channels, ", window ", trial.shape.window);
    const Attended alone = trial.run(1);
    const Attended together = trial.run(5);
    CHECK(count_differences(alone.output, together.output) == 0);
    CHECK(count_differences(alone.d_qkv, together.d_qkv) == 0);
    const Index length = trial.sequences[0].size();
    for (const Stretch fresh : {Stretch{length - 1, length}, Stretch{3, length - 2}})
      CHECK(count_differences(trial.continued(fresh), rows_of(alone.output.view(), fresh)) == 0);
  }
}

TEST_CASE("keys that have left the window are not read") {
  AttentionTrial trial({.heads = 2, .key_heads = 1, .head_channels = 16, .scale = 0.25F, .window = 9}, {40});
  const Matrix<float> expected = trial.continued({38, 40});
  std::fill_n(&trial.qkv(0, 0), 30 * trial.qkv.cols(), std::numeric_limits<float>::quiet_NaN());
  CHECK(count_differences(trial.continued({38, 40}), expected) == 0);
}

}  // namespace finetune::test
