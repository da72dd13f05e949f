// The library's own side of run_out_of_phase().
#pragma once

namespace xdna_gemm::detail {

// Whether the caller is a part that can end its turn here.
bool is_taking_turns();

// If so, returns when each of the other parts has had one. The caller holds no lock of the library's.
void end_turn();

}  // namespace xdna_gemm::detail
