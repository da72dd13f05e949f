// The sgemm of OpenBLAS and of MKL as contenders. They multiply the f32 inputs as they are, and add no bias.
#pragma once

#include <optional>

#include "bench/race.hpp"

namespace xdna_gemm::bench {

// Held to its AVX2 kernels.
Contender openblas_on_avx2(int threads);

// From the libmkl_rt.so that XDNA_GEMM_BENCH_MKL names, or else the loader's. Empty if there is none.
std::optional<Contender> mkl(int threads);

}  // namespace xdna_gemm::bench
