// Xclbins for tests: the DMAs and routes of a GEMM, as a compiler would set them, with no real core programs.
// It shares no code with the reader, and works forwards from each source where that works backwards.
#pragma once

#include <string>

#include "xdna_gemm/placement.hpp"

namespace xdna_gemm::test {

// The narrowest; its block is 256x128x256.
inline constexpr Design fused_design{.tile = {64, 128, 64},
                                     .columns = 4,
                                     .format = Format::bfp16,
                                     .c_buffers = 1,
                                     .dataflow = Dataflow::fused};

// Like a compiler's, it has nothing in common with default_placement(). Each seed gives another.
Placement compiler_placement(const Design& design, int seed);

// Each column's cores stand above the shim of its C, which must carry its B too.
std::string make_pdi(const Design& design, const Placement& placement);

// A container with that PDI, and none of the other sections that XRT needs.
std::string make_xclbin(const Design& design, const Placement& placement);

}  // namespace xdna_gemm::test
