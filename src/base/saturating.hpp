// Arithmetic on sizes that stops at the largest Index, so that any shape can be held to a limit.
#pragma once

#include <limits>

#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

inline constexpr Index largest_index = std::numeric_limits<Index>::max();

// For figures that are not negative.
inline Index saturating_product(Index left, Index right) {
  Index product = 0;
  return __builtin_mul_overflow(left, right, &product) ? largest_index : product;
}

inline Index saturating_sum(Index left, Index right) {
  return left > largest_index - right ? largest_index : left + right;
}

}  // namespace xdna_gemm
