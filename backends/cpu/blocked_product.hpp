// The loops that carry out a Blocking.
#pragma once

#include "backends/cpu/blocking.hpp"
#include "backends/cpu/packed_panels.hpp"
#include "backends/cpu/workspace.hpp"
#include "src/front/engine.hpp"

namespace xdna_gemm::cpu {

// `panels` is null, or holds B.
void run_blocked(const detail::Product& product, const PackedPanels* panels, const Blocking& blocking,
                 const Toolkit& toolkit, Workspace& workspace);

// With a `block` from `choose_own_block`.
void run_apart(const detail::Product& product, Shape block, int team, const Toolkit& toolkit,
               Workspace& workspace);

}  // namespace xdna_gemm::cpu
