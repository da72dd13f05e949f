// A caller's own loops, on the threads that products use.
#pragma once

#include <functional>

#include "xdna_gemm/export.h"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// `thread` is below the count of threads, and no two calls of one loop have the same at once.
using LoopBody = std::function<void(Index begin, Index end, int thread)>;

// Calls `body` for runs that cover 0 to `count`. `threads` is as in ContextOptions. A product or a loop
// inside a body that shares the cores runs on that body's thread alone. An exception ends the loop, and
// reaches the caller once all threads have stopped.
XDNA_GEMM_API void parallel_for(Index count, int threads, const LoopBody& body);

}  // namespace xdna_gemm
