// How many threads a call may use.
#pragma once

namespace xdna_gemm {

// What a `threads` option means. It is lowered to what the process may start.
int resolve_threads(int threads);

// At most `threads`, for a team that the calling thread is about to lead.
int usable_threads(int threads);

}  // namespace xdna_gemm
