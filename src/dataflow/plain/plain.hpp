// The paper's dataflow. The host's buffers are plain padded matrices, and the DMAs do the tiling.
//
// The cores take the blocks of C in row-major order. A is read again for each block of columns, and B for
// each block of rows. A memory tile holds two of whatever passes through it.
#pragma once

#include "src/dataflow/dataflow.hpp"

namespace xdna_gemm::plain {

// Row blocks are issued in groups. Two groups are in flight, which just fills the queues of A and B.
inline constexpr Index row_blocks_per_group = 2;

extern const DataflowRules rules;

}  // namespace xdna_gemm::plain
