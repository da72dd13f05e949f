// oneDNN's matmul primitive as a contender.
#pragma once

#include "bench/race.hpp"

namespace xdna_gemm::bench {

enum class OneDnnInputs {
  converted,  // f32, turned into bf16 by a same-layout reorder inside the timing: its fastest way from f32
  given,      // turned into bf16 beforehand
  packed_weights,  // A as `converted`, and B turned beforehand into bf16 in the layout that oneDNN asks for
};

// Without bf16 instructions, oneDNN's bf16 matmul is missing or slower than its f32 one. Its contenders then
// multiply the f32 inputs and convert nothing.
bool onednn_has_bf16();

Contender onednn(OneDnnInputs inputs);

}  // namespace xdna_gemm::bench
