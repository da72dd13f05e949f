// An estimate of how long the NPU takes, from the constants in a Device's row. It leaves out the host's
// work and changes of context. docs/planning.md gives the formula, its error and its limits.
#pragma once

#include <string_view>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm {

enum class Bottleneck {
  dispatch,       // starting launches
  arithmetic,     // the cores' multiplications
  tile_overhead,  // what a core spends on a pair of tiles, whatever their size
  dma,            // the busiest channel of a shim
  dram,           // all traffic together
};

// The cores, the DMAs and DRAM work at once, so a launch takes its dispatch plus the slowest of the three.
struct Estimate {
  double seconds = 0;
  double dispatch_seconds = 0;
  double arithmetic_seconds = 0;
  double tile_overhead_seconds = 0;
  double dma_seconds = 0;
  double dram_seconds = 0;
};

// One launch, padded to whole blocks. It need not keep the limits. Throws for a bad shape or geometry.
XDNA_GEMM_API Estimate estimate_launch(Shape launch, const Design& design);

XDNA_GEMM_API Estimate estimate_plan(const Plan& plan);

// total += count x part
XDNA_GEMM_API void add_estimate(Estimate& total, const Estimate& part, Index count = 1);

// What takes longest. If that is the cores, the larger of their two parts.
XDNA_GEMM_API Bottleneck bottleneck(const Estimate& estimate);

XDNA_GEMM_API std::string_view to_string(Bottleneck cause);  // as the enumerator is spelt

}  // namespace xdna_gemm
