// The engine that gives C's first columns to the NPU, and computes the rest on the CPU meanwhile.
#pragma once

#include "src/front/engine.hpp"

namespace xdna_gemm::shared {

// `share` is as ContextOptions::npu_share.
std::shared_ptr<detail::Engine> make_engine(std::shared_ptr<detail::Engine> npu, double share);

// Does the CPU's part of a product while `npu` has the rest in flight, or has finished it.
template <class Work>
std::shared_ptr<detail::InFlight> run_beside(detail::Engine& npu, std::shared_ptr<detail::InFlight> in_flight,
                                             const Work& on_cpu) {
  try {
    on_cpu();
  } catch (...) {
    if (in_flight) npu.wait(*in_flight);  // nothing may write to C once the caller has it back
    throw;
  }
  return in_flight;
}

}  // namespace xdna_gemm::shared
