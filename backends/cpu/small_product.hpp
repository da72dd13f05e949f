// A product so small that choosing its cuts would take longer than multiplying.
#pragma once

#include "backends/cpu/packer.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::cpu {

bool suits_small(Shape shape, const Geometry& geometry);

// On the calling thread, and on its stack.
void run_small(const detail::Product& product, const Toolkit& toolkit);

}  // namespace xdna_gemm::cpu
