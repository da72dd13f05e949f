// A seeded product to plant faults in, with references that share no code with the checker.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "tests/support/matrices.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/context.hpp"
#include "xdna_gemm/verify.hpp"

namespace xdna_gemm::test {

#ifdef NDEBUG
inline constexpr bool is_optimised = true;
#else
inline constexpr bool is_optimised = false;
#endif

template <class Value>
Matrix<float> tabulated(Index rows, Index cols, Value value) {
  Matrix<float> matrix(rows, cols);
  float* next = matrix.values().data();
  for (Index row = 0; row < rows; ++row) {
    for (Index col = 0; col < cols; ++col) *next++ = static_cast<float>(value(row, col));
  }
  return matrix;
}

inline Matrix<float> transpose_of(const Matrix<float>& matrix) {
  return tabulated(matrix.cols(), matrix.rows(), matrix.transposed());
}

// By the scalar specification, with blocks along the rows.
inline Matrix<float> rounded_by_rows(const Matrix<float>& matrix, const Design& design) {
  Matrix<float> result = reference_bf16(matrix);
  for (Index row = 0; design.format == Format::bfp16 && row < result.rows(); ++row) {
    for (Index first = 0; first < result.cols(); first += group_size) {
      const Index count = std::min(group_size, result.cols() - first);
      std::array<float, group_size> values{};
      std::copy_n(&result(row, first), count, values.begin());
      const Bfp16Block block = to_bfp16(values, design.rounding);
      for (Index k = 0; k < count; ++k)
        result(row, first + k) = std::ldexp(static_cast<float>(block.mantissas[k]), block.exponent - 133);
    }
  }
  return result;
}

inline Matrix<float> product_on(Backend backend, const Design& design, InputView a, InputView b) {
  Matrix<float> c(a.rows(), b.cols());
  Context({.backend = backend, .design = design, .threads = 1}).gemm(a, b, c);
  return c;
}

struct Subject {
  Design design;
  Matrix<float> a;
  Matrix<float> b;

  Matrix<float> on(Backend backend) const { return product_on(backend, design, a, b); }
  Verdict check(const Matrix<float>& c) const { return check_product(a, b, c, design, 1); }

  Matrix<float> in_f64() const {
    const Matrix<double> sums =
        reference_product(rounded_by_rows(a, design), rounded_by_rows(transpose_of(b), design).transposed())
            .sum;
    return tabulated(sums.rows(), sums.cols(), sums.view());
  }

  // The model's result if a range of K counts `times` times.
  Matrix<float> with_slip(Index first, Index length, float times) const {
    Matrix<float> changed = a;
    for (Index row = 0; row < a.rows(); ++row) {
      for (Index k = first; k < first + length; ++k) changed(row, k) *= times;
    }
    return product_on(Backend::exact, design, changed, b);
  }
};

// Every device, format, rounding and dataflow comes round in turn. Each size ends in a ragged tile.
inline Subject any_subject(int seed) {
  Random random(seed);
  const Design kinds[] = {{.device = npu1},
                          {.device = npu2},
                          {.format = Format::bfp16},
                          {.format = Format::bfp16, .rounding = Rounding::floor},
                          fast_design(npu2, Format::bfp16)};
  Design design = kinds[seed % std::size(kinds)];
  if (design.dataflow == Dataflow::plain) {
    design.tile = {16 * uniform(random, 1, 2), 8 * uniform(random, 1, 4), 16 * uniform(random, 1, 2)};
    design.columns = 1 << uniform(random, 0, 2);
    design.b_layout = uniform(random, 0, 1) == 0 ? BLayout::col : BLayout::row;
  }
  const Index most_tiles = design.dataflow == Dataflow::plain && is_optimised ? 5 : 2;
  const auto size = [&](Index tile) {
    return uniform(random, 2, most_tiles) * tile + uniform(random, 1, 15);
  };
  const Shape shape{size(design.tile.m), size(design.tile.k), size(design.tile.n)};
  return {design, gaussian(random, shape.m, shape.k), gaussian(random, shape.k, shape.n)};
}

}  // namespace xdna_gemm::test
