// LayerNorm over each row, in f32. The variance is centred and sums are pairwise, so long rows lose no
// accuracy.
#pragma once

#include <vector>

#include "model/parameters.hpp"

namespace gpt2 {

struct Normalised {
  Matrix<float> output;
  Matrix<float> standardised;  // before the gain and the bias
  std::vector<float> inverse_deviations;
};

void layer_norm(MatrixView<const float> x, const Norm& norm, float epsilon, Normalised& result, int threads);

// Adds to `dx` and to `gradient`.
void layer_norm_backward(const Normalised& saved, const Norm& norm, MatrixView<const float> dy,
                         MatrixView<float> dx, const Norm& gradient, int threads);

}  // namespace gpt2
