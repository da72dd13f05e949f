// Checks every element of a product of small integers, in quadratic time and with no backend's code.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm {

inline constexpr float max_exact_integer = 0x1p24F;

// Calls `visit(row, col, value)` in the order that the elements lie in memory.
template <class T, class Visitor>
void for_each_element(MatrixView<T> matrix, Visitor visit) {
  if (matrix.empty()) return;
  if (matrix.col_stride <= matrix.row_stride) {
    for (Index row = 0; row < matrix.rows; ++row) {
      for (Index col = 0; col < matrix.cols; ++col) visit(row, col, matrix(row, col));
    }
  } else {
    for (Index col = 0; col < matrix.cols; ++col) {
      for (Index row = 0; row < matrix.rows; ++row) visit(row, col, matrix(row, col));
    }
  }
}

namespace modular {

inline std::uint64_t residue(float integer) {
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(integer));
}
inline std::uint64_t residue(Bf16 integer) { return residue(to_float(integer)); }

inline std::vector<std::uint64_t> times(InputView matrix, const std::vector<std::uint64_t>& vector) {
  std::vector<std::uint64_t> product(matrix.rows());
  matrix.visit([&](auto view) {
    for_each_element(view,
                     [&](Index row, Index col, auto value) { product[row] += residue(value) * vector[col]; });
  });
  return product;
}

}  // namespace modular

// Counts the rows of C that are not exactly those of A B. It checks C t = A (B t) modulo 2^64 for random odd
// t: a row with one wrong element is always found, and any other wrong row escapes with a chance below 2^-37.
inline Index count_inexact_rows(InputView a, InputView b, MatrixView<const float> c,
                                std::mt19937_64& random) {
  if (c.empty()) return 0;
  std::vector<std::uint64_t> t(c.cols);
  std::ranges::generate(t, [&] { return random() | 1; });
  const std::vector<std::uint64_t> expected = modular::times(a, modular::times(b, t));
  const auto row_is_exact = [&](Index row) {
    std::uint64_t sum = 0;
    for (Index col = 0; col < c.cols; ++col) {
      const float value = c(row, col);
      if (!(std::abs(value) <= max_exact_integer) || value != std::trunc(value)) return false;
      sum += modular::residue(value) * t[col];
    }
    return sum == expected[row];
  };
  Index inexact = 0;
  for (Index row = 0; row < c.rows; ++row) inexact += row_is_exact(row) ? 0 : 1;
  return inexact;
}

// The largest magnitude, up to 7, of integers that every format multiplies exactly at this K.
inline int small_integer_limit(Index k) {
  int limit = 7;
  // Past K = 2^24 not even 1 is sure to be safe, but sums of random signs stay far below the worst case.
  while (limit > 1 && k * limit * limit > static_cast<Index>(max_exact_integer)) --limit;
  return limit;
}

}  // namespace xdna_gemm
