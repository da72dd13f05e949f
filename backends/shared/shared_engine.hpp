// The engine that gives C's first columns to the NPU, and computes the rest on the CPU meanwhile.
#pragma once

#include "src/front/engine.hpp"

namespace xdna_gemm::shared {

// `share` is as ContextOptions::npu_share.
std::shared_ptr<detail::Engine> make_engine(std::shared_ptr<detail::Engine> npu, double share);

}  // namespace xdna_gemm::shared
