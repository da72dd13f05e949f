#include "tests/support/matrices.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace xdna_gemm::test {
namespace {

// The value must already fit a bf16.
template <class T>
T stored_as(float value) {
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
    return Bf16{static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16)};
  }
}

constexpr auto gap_value = std::bit_cast<float>(0x7FD50000U);

}  // namespace

Index uniform(Random& random, Index low, Index high) {
  return std::uniform_int_distribution(low, high)(random);
}

// Not in a test's own file: unoptimised, the distribution takes two logarithms for each value.
float uniform_real(Random& random, float low, float high) {
  return std::uniform_real_distribution(low, high)(random);
}

Layout any_layout(Random& random) { return layouts[uniform(random, 0, std::ssize(layouts) - 1)]; }

Matrix<float> gaussian(Random& random, Index rows, Index cols) {
  Matrix<float> matrix(rows, cols);
  std::normal_distribution<float> normal;
  for (float& value : matrix.values()) value = normal(random);
  return matrix;
}

Matrix<float> small_integers(Random& random, Index rows, Index cols) {
  Matrix<float> matrix(rows, cols);
  for (float& value : matrix.values()) value = static_cast<float>(random() % 9) - 4;
  return matrix;
}

float reference_bf16(float value) {
  if (std::abs(value) < std::numeric_limits<float>::min()) return std::copysign(0.0F, value);
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

Matrix<float> reference_bf16(const Matrix<float>& matrix) {
  Matrix<float> rounded = matrix;
  for (float& value : rounded.values()) value = reference_bf16(value);
  return rounded;
}

ReferenceProduct reference_product(MatrixView<const float> a, MatrixView<const float> b) {
  ReferenceProduct product{{a.rows, b.cols}, {a.rows, b.cols}};
  for (Index i = 0; i < a.rows; ++i) {
    double* const sum = product.sum.values().data() + i * b.cols;
    double* const magnitude = product.magnitude.values().data() + i * b.cols;
    for (Index p = 0; p < a.cols; ++p) {
      const double from_a = a(i, p);
      for (Index j = 0; j < b.cols; ++j) {
        const double term = from_a * b(p, j);
        sum[j] += term;
        magnitude[j] += std::abs(term);
      }
    }
  }
  return product;
}

double rounding_bound(Index roundings) {
  const double total = static_cast<double>(roundings) * 0x1p-24;
  return total / (1 - total);
}

Index count_differences(MatrixView<const float> a, MatrixView<const float> b) {
  if (a.rows != b.rows || a.cols != b.cols) return std::numeric_limits<Index>::max();
  Index count = 0;
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j < a.cols; ++j)
      count += a(i, j) == b(i, j) || (std::isnan(a(i, j)) && std::isnan(b(i, j))) ? 0 : 1;
  }
  return count;
}

template <class T>
Strided<T>::Strided(MatrixView<const float> source, Layout layout) {
  const Index rows = source.rows;
  const Index cols = source.cols;
  const auto [row_stride, col_stride] = [&]() -> std::pair<Index, Index> {
    switch (layout) {
      case Layout::cols:
        return {1, rows};
      case Layout::padded_rows:
        return {cols + 3, 1};
      case Layout::padded_cols:
        return {1, rows + 5};
      case Layout::every_other:
        return {2 * cols + 1, 2};
      default:
        return {cols, 1};
    }
  }();
  const Index last = (rows - 1) * row_stride + (cols - 1) * col_stride;
  storage_.assign(source.empty() ? 1 : last + 1, stored_as<T>(gap_value));
  view_ = {storage_.data(), rows, cols, row_stride, col_stride};
  if (layout == Layout::reversed) view_ = {&storage_.back(), rows, cols, -row_stride, -col_stride};
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) view_(i, j) = stored_as<T>(source(i, j));
  }
}

template <class T>
bool Strided<T>::gaps_are_untouched() const {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;
  const auto is_gap = [](T value) {
    return std::bit_cast<Bits>(value) == std::bit_cast<Bits>(stored_as<T>(gap_value));
  };
  return std::ranges::count_if(storage_, is_gap) == std::ssize(storage_) - view_.rows * view_.cols;
}

template class Strided<float>;
template class Strided<Bf16>;

}  // namespace xdna_gemm::test
