// The judges of a finished product. They are scalar f64 and integer code that shares nothing with any
// backend, and none takes cubic time.
#pragma once

#include <random>

#include "support/integer_check.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::cli {

using Random = std::mt19937_64;
using ConstView = MatrixView<const float>;

inline constexpr Index sampled_lines = 64;

struct SampledError {
  Index elements = 0;
  double share_of_bound = 0;  // the worst; past 1 is a miss, and a result that is not finite gives infinity
  Index row = 0;              // where that was
  Index col = 0;
  ErrorBound bound;
};

// Compares C with the f64 product of the rounded inputs, where `sampled_lines` rows cross as many columns:
// the first, the last, and one drawn from each of the equal stretches between them.
SampledError sample_error(ConstView a, ConstView b, ConstView c, const Design& design, ErrorBound bound,
                          Random& random);

// |C - baseline| / |baseline| in the L2 norm, over every element. Infinity if one is not finite.
double divergence(ConstView c, ConstView baseline);

// Zeros of either sign count as equal, and so do all NaNs.
Index count_differing(ConstView c, ConstView baseline);

}  // namespace xdna_gemm::cli
