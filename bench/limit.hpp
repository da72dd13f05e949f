// The machine's limits, as contenders.
#pragma once

#include "bench/race.hpp"

namespace xdna_gemm::bench {

// Does a call's arithmetic in registers and touches no memory. It uses the instruction that the cpu backend
// multiplies with: a bf16 dot product if there is one, or else an FMA.
Contender arithmetic_limit(int threads);

// The same in f32, timed now: operations a second.
double f32_limit_flops(int threads);

// Reads as many bytes as the call's B has in bf16, from a buffer for each B, and does nothing else.
Contender memory_limit(int threads);

}  // namespace xdna_gemm::bench
