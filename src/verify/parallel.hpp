// A loop over threads whose body may allocate, and so throw.
#pragma once

#include "src/runtime/team.hpp"
#include "xdna_gemm/parallel.hpp"

namespace xdna_gemm::verify {

template <class Body>
void parallel_for(Index count, int threads, const Body& body) {
  xdna_gemm::parallel_for(count, threads, [&](Index begin, Index end, int /*thread*/) {
    for (Index index = begin; index < end; ++index) body(index);
  });
}

}  // namespace xdna_gemm::verify
