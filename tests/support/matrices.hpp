// Seeded operands in every layout, and references that share no code with the library.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::test {

using Random = std::mt19937_64;

Index uniform(Random& random, Index low, Index high);  // inclusive
float uniform_real(Random& random, float low, float high);

Matrix<float> gaussian(Random& random, Index rows, Index cols);

// -4 to 4: every product and sum of them is exact in every format, so a result must be too.
Matrix<float> small_integers(Random& random, Index rows, Index cols);

// Rounds to 8 significant bits by the C library's own ties-to-even, and flushes what is below 2^-126.
float reference_bf16(float value);
Matrix<float> reference_bf16(const Matrix<float>& matrix);

struct ReferenceProduct {
  Matrix<double> sum;
  Matrix<double> magnitude;  // the sum of |a b|, against which errors are judged
};
ReferenceProduct reference_product(MatrixView<const float> a, MatrixView<const float> b);

// g(n) = n u / (1 - n u): the relative error of n roundings to f32.
double rounding_bound(Index roundings);

// Counts the elements that differ. Zeros of either sign are equal, and so are all NaNs.
Index count_differences(MatrixView<const float> a, MatrixView<const float> b);

enum class Layout { rows, cols, padded_rows, padded_cols, every_other, reversed };
inline constexpr Layout layouts[] = {Layout::rows,        Layout::cols,        Layout::padded_rows,
                                     Layout::padded_cols, Layout::every_other, Layout::reversed};
Layout any_layout(Random& random);

// A copy of a matrix in some layout. Its storage ends with its last element, and its gaps hold NaN.
template <class T>
class Strided {
 public:
  Strided(MatrixView<const float> source, Layout layout);
  Strided(const Strided&) = delete;
  Strided& operator=(const Strided&) = delete;

  MatrixView<T> view() const { return view_; }
  bool gaps_are_untouched() const;

 private:
  std::vector<T> storage_;
  MatrixView<T> view_;
};

}  // namespace xdna_gemm::test
