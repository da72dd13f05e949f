// A loop over threads whose body may allocate, and so throw.
#pragma once

#include <atomic>
#include <exception>

#include "src/runtime/team.hpp"

namespace xdna_gemm::verify {

template <class Body>
void parallel_for(Index count, int threads, const Body& body) {
  std::atomic<Index> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;
  run_team(count > 1 ? threads : 1, [&](Teammate /*self*/) {
    try {
      for (Index index = next++; index < count && !failed.test(); index = next++) body(index);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace xdna_gemm::verify
