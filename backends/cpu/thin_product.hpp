// A product of a few rows with a matrix that is not packed, such as an adapter's. Each element of B is used
// so seldom that packing it would take most of the time, so the kernel reads it where it lies.
#pragma once

#include "backends/cpu/packer.hpp"
#include "backends/cpu/workspace.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::cpu {

// Whether `run_thin` can take it, and would be the faster.
bool suits_thin(Shape shape, const Kernels& kernels);

void run_thin(const detail::Product& product, int team, const Toolkit& toolkit, Workspace& workspace);

}  // namespace xdna_gemm::cpu
