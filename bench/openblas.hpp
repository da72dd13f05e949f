// OpenBLAS's sgemm as a contender.
#pragma once

#include "bench/race.hpp"

namespace xdna_gemm::bench {

// Held to its AVX2 kernels. It multiplies the f32 inputs as they are and adds no bias.
Contender openblas_on_avx2(int threads);

}  // namespace xdna_gemm::bench
