// What a `threads` option means.
#pragma once

#include <omp.h>

#include <algorithm>

#include "src/base/fail.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm {

inline int resolve_threads(int threads) {
  if (threads < 0 || threads > max_threads) {
    fail(ErrorCode::invalid_argument, "cannot use {} threads: ask for 1 to {}, or 0 for one on each core",
         threads, max_threads);
  }
  return threads > 0 ? threads : std::min(omp_get_max_threads(), max_threads);
}

}  // namespace xdna_gemm
