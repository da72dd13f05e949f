// The check that a backend which runs launches gives the exact backend's bits.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>

#include "tests/support/matrices.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::test {

// On Gaussian operands in random layouts, with a whole epilogue.
inline void check_same_as_exact(const Context& context, Shape shape, Random& random) {
  const Strided<float> a(gaussian(random, shape.m, shape.k), any_layout(random));
  const Strided<float> b(gaussian(random, shape.k, shape.n), any_layout(random));
  const Matrix<float> bias = gaussian(random, 1, shape.n);
  const Epilogue epilogue{.alpha = 0.75, .beta = 2, .bias = bias.values()};
  Matrix<float> expected = gaussian(random, shape.m, shape.n);
  const Strided<float> c(expected, any_layout(random));
  Context({.backend = Backend::exact, .design = context.design()})
      .gemm(a.view(), b.view(), expected, epilogue);
  context.gemm(a.view(), b.view(), c.view(), epilogue);
  CHECK_MESSAGE(count_differences(c.view(), expected) == 0, to_string(shape), " on ",
                to_string(context.design()));
  CHECK(c.gaps_are_untouched());
}

// The same for a large shape, with no epilogue. A's rows and B's columns repeat, so `exact` need compute only
// a corner of C, yet every element is checked. The periods are primes, so nearby tiles all differ.
inline void check_large_same_as_exact(const Context& context, Shape shape, Random& random) {
  const Matrix<float> a_rows = gaussian(random, 37, shape.k);
  const Matrix<float> b_cols = gaussian(random, 41, shape.k);
  Matrix<float> corner(a_rows.rows(), b_cols.rows());
  Context({.backend = Backend::exact, .design = context.design()}).gemm(a_rows, b_cols.transposed(), corner);

  // Repeats `source` downwards and across.
  const auto tiled = [](const Matrix<float>& source, Index rows, Index cols) {
    Matrix<float> matrix(rows, cols);
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < cols; col += source.cols())
        std::copy_n(&source(row % source.rows(), 0), std::min(source.cols(), cols - col), &matrix(row, col));
    }
    return matrix;
  };
  Matrix<float> c(shape.m, shape.n);
  context.gemm(tiled(a_rows, shape.m, shape.k), tiled(b_cols, shape.n, shape.k).transposed(), c);
  CHECK_MESSAGE(count_differences(c, tiled(corner, shape.m, shape.n)) == 0, to_string(shape));
}

}  // namespace xdna_gemm::test
