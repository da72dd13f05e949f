// Whether a stream hangs does not depend on the numbers that it moves. So its ops are first run on counts of
// words alone, which finds every fault before C is touched, and datapath.hpp then moves the numbers.
#pragma once

#include <span>

#include "backends/sim/array.hpp"
#include "backends/sim/flow.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::sim {

// Runs the ops, and leaves the array's cores and locks as the stream leaves them. Throws DeviceFault.
Work interpret(std::span<const Op> ops, Array& array, PerOperand<Index> buffer_words);

}  // namespace xdna_gemm::sim
