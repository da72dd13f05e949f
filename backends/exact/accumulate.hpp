// The NPU's arithmetic on a block of sums, vectorised: the bits of model_element.
#pragma once

#include "src/simd/target.hpp"
#include "support/buffer.hpp"
#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm::exact {

// Continues the row-major `sums` over all of A's depth, on the calling thread. Unless it ends K, that depth
// must be whole groups of 8. It neither allocates nor throws.
using Accumulate = void (*)(InputView a, InputView b, MatrixView<float> sums, Buffer& scratch);

Accumulate accumulate_for(CpuTarget target, Arithmetic arithmetic);

// It works on pieces of at most this size, converting A and B afresh for each.
inline constexpr Shape piece{128, 64, 128};

// Two words for each element of a piece of A and of B.
inline void reserve_scratch(Buffer& scratch) {
  scratch.reserve<std::uint32_t>(2 * (piece.m + piece.n) * piece.k);
}

}  // namespace xdna_gemm::exact
