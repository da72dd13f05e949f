// LayerNorm and RMSNorm, in f32. The variance is centred and sums are pairwise, so long rows lose no
// accuracy. A row that is several times as long as the gain is normalised in as many pieces: one for each
// head.
#pragma once

#include <vector>

#include "model/activation.hpp"
#include "model/parameters.hpp"

namespace finetune {

struct Normalised {
  Activation standardised;  // before the gain and the bias
  std::vector<float> inverse_deviations;
};

// `y` may be `x`.
void normalise(MatrixView<const float> x, const Norm& norm, float epsilon, Normalised& saved,
               MatrixView<float> y, int threads);

// Gives that `y` again, which is cheaper than keeping it.
void restore_normalised(const Normalised& saved, const Norm& norm, MatrixView<float> y, int threads);

// Adds to `gradient`.
void add_norm_gradient(const Normalised& saved, MatrixView<const float> dy, const Norm& gradient,
                       int threads);

// Adds to `dx`. For RMSNorm that may be `dy` itself, which it then replaces.
void normalise_backward(const Normalised& saved, const Norm& norm, MatrixView<const float> dy,
                        MatrixView<float> dx, int threads);

}  // namespace finetune
