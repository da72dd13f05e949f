// Keeping the CPU at work while the NPU multiplies, in code that is written one product after another.
//
//   xdna_gemm::run_out_of_phase(2, [&](int part) { forward_and_backward(halves[part]); });
#pragma once

#include <functional>

#include "xdna_gemm/export.h"

namespace xdna_gemm {

inline constexpr int max_parts_out_of_phase = 64;

// Calls work(0) to work(parts - 1), which take turns on the calling thread, each on a stack of its own. A
// turn ends in each gemm(), once the product is on its way, and in each Pending::wait(), unless the context's
// backend is `cpu`. So the order of everything follows from the calls, and never from timing.
//
// A part must hold no lock across those calls that another part takes. If one throws, the others run to their
// ends, and the first exception is then thrown here.
XDNA_GEMM_API void run_out_of_phase(int parts, const std::function<void(int part)>& work);

// Ends the calling part's turn here, such as to put it further behind the others. Nothing outside a part.
XDNA_GEMM_API void end_turn();

// How long the calling part has waited for its turns so far, for a profile to leave out. 0 outside a part.
XDNA_GEMM_API double seconds_out_of_turn();

}  // namespace xdna_gemm
