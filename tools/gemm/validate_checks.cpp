#include "gemm/validate_checks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

namespace xdna_gemm::cli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

std::vector<Index> sample_lines(Index count, Random& random) {
  std::vector<Index> lines(std::min(count, sampled_lines));
  std::iota(lines.begin(), lines.end(), 0);
  if (count <= sampled_lines) return lines;
  const auto stretch_start = [&](Index i) { return 1 + (i - 1) * (count - 2) / (sampled_lines - 2); };
  for (Index i = 1; i + 1 < sampled_lines; ++i) {
    lines[i] = stretch_start(i) + static_cast<Index>(random() % (stretch_start(i + 1) - stretch_start(i)));
  }
  lines.back() = count - 1;
  return lines;
}

// Rounds to 8-bit multiples of one power of two, which doubles if a value would round up to 128.
void share_exponent(std::span<float> block, Rounding rounding) {
  const auto round = [&](double value) {
    return rounding == Rounding::floor ? std::floor(value) : std::nearbyint(value);
  };
  const float largest = std::abs(std::ranges::max(block, {}, [](float value) { return std::abs(value); }));
  if (largest == 0 || !std::isfinite(largest)) return;
  double step = std::ldexp(1.0, std::ilogb(largest) - 6);
  if (round(std::ranges::max(block) / step) == 128) step *= 2;
  for (float& value : block) value = static_cast<float>(round(value / step) * step);
}

Matrix<float> rounded_rows(ConstView matrix, const std::vector<Index>& rows, const Design& design) {
  constexpr Index block_length = 8;
  Matrix<float> rounded(std::ssize(rows), matrix.cols);
  for (Index first = 0; first < matrix.cols; first += block_length) {
    const Index length = std::min(block_length, matrix.cols - first);
    for (Index i = 0; i < rounded.rows(); ++i) {
      for (Index k = first; k < first + length; ++k) {
        const float value = matrix(rows[i], k);
        rounded(i, k) = design.format == Format::f32 ? value : to_float(to_bf16(value));
      }
      if (design.format == Format::bfp16)
        share_exponent(std::span(&rounded(i, first), length), design.rounding);
    }
  }
  return rounded;
}

}  // namespace

SampledError sample_error(ConstView a, ConstView b, ConstView c, const Design& design, ErrorBound bound,
                          Random& random) {
  if (c.empty()) return {};
  const std::vector<Index> rows = sample_lines(c.rows, random);
  const std::vector<Index> cols = sample_lines(c.cols, random);
  const Matrix<float> a_rows = rounded_rows(a, rows, design);
  const Matrix<float> b_cols = rounded_rows(b.transposed(), cols, design);

  SampledError worst{.elements = std::ssize(rows) * std::ssize(cols), .bound = bound};
  for (Index i = 0; i < a_rows.rows(); ++i) {
    for (Index j = 0; j < b_cols.rows(); ++j) {
      double sum = 0;
      double magnitudes = 0;
      for (Index k = 0; k < a.cols; ++k) {
        const double product = double{a_rows(i, k)} * b_cols(j, k);
        sum += product;
        magnitudes += std::abs(product);
      }
      const double error = std::abs(c(rows[i], cols[j]) - sum);
      if (error == 0) continue;
      const double share = std::isfinite(error) ? error / bound.at(magnitudes) : infinity;
      if (share > worst.share_of_bound) worst = {worst.elements, share, rows[i], cols[j], bound};
    }
  }
  return worst;
}

double divergence(ConstView c, ConstView baseline) {
  double difference_squared = 0;
  double baseline_squared = 0;
  for_each_element(baseline, [&](Index row, Index col, double expected) {
    const double difference = c(row, col) - expected;
    difference_squared += difference * difference;
    baseline_squared += expected * expected;
  });
  if (!std::isfinite(difference_squared)) return infinity;
  return difference_squared == 0 ? 0 : std::sqrt(difference_squared / baseline_squared);
}

Index count_differing(ConstView c, ConstView baseline) {
  Index count = 0;
  for_each_element(baseline, [&](Index row, Index col, float expected) {
    count += c(row, col) == expected || (std::isnan(c(row, col)) && std::isnan(expected)) ? 0 : 1;
  });
  return count;
}

}  // namespace xdna_gemm::cli
