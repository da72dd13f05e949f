// A and B as the values that a core multiplies, and the model's product of them.
#pragma once

#include "src/runtime/team.hpp"
#include "xdna_gemm/design.hpp"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::verify {

using ConstView = MatrixView<const float>;

struct Conversion {
  Format format = Format::bf16;
  Rounding rounding = Rounding::ties_to_even;  // to bfp16
  bool truncates = false;                      // on the way to bf16
};

// `lines` runs along K, so it is A or the transpose of B. A value of bfp16 fits a bf16.
Matrix<Bf16> converted(InputView lines, Conversion conversion, int threads = 1);

struct Factors {
  Matrix<Bf16> a;
  Matrix<Bf16> b_columns;

  Index depth() const { return a.cols(); }
  InputView of_a(Range rows, Range k) const { return a.block(rows.begin, k.begin, rows.size(), k.size()); }
  InputView of_b(Range k, Range cols) const {
    return b_columns.block(cols.begin, k.begin, cols.size(), k.size()).transposed();
  }
  double term(Index row, Index k, Index col) const {
    return double{to_float(a(row, k))} * to_float(b_columns(col, k));
  }
  Factors magnitudes() const;
};

Matrix<float> widened(InputView matrix);

// Throws unless A and B can be multiplied.
Shape shape_of_product(InputView a, InputView b);

Matrix<float> model_product(InputView a, InputView b, const Design& design, int threads);

}  // namespace xdna_gemm::verify
