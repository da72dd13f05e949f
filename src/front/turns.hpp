// The library's own side of run_out_of_phase().
#pragma once

#include "xdna_gemm/out_of_phase.hpp"

namespace xdna_gemm::detail {

// Whether the caller is a part that can end its turn here. It must hold no lock of the library's if it does.
bool is_taking_turns();

}  // namespace xdna_gemm::detail
