// The placement that a stream implies if it is a GEMM, which learn_placement() then puts to the test.
#pragma once

#include "xdna_gemm/placement.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {

// Throws, with the bare reason, if the stream implies none for this design.
Placement read_placement(const InstructionStream& stream, Shape launch, const Design& design);

}  // namespace xdna_gemm
