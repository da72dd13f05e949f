// The cost model in its two halves: what a launch asks of the array, and how long that takes. Published
// timings are of other designs than ours, and are held to the second half with work of their own.
#pragma once

#include "src/dataflow/dataflow.hpp"
#include "xdna_gemm/cost.hpp"

namespace xdna_gemm {

// Counts are for one core, and in floating point since a shape may be of any size.
struct LaunchWork {
  LaunchLoad load;
  double pairs = 0;  // of a tile of A and one of B
  double pair_macs = 0;
  CoreRate rate;
  bool waits_for_c = false;  // with one buffer, a core stands idle while its tile of C leaves
  Index slot_ops = 0;        // in the instruction stream, for all memory tiles
};

// `launch` is a positive multiple of design.block().
LaunchWork work_of(Shape launch, const Design& design);

Estimate estimate_work(const LaunchWork& work, const Device& device);

}  // namespace xdna_gemm
