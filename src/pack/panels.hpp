// The conversion to Storage::bfp16_panels, on one thread.
#pragma once

#include <algorithm>
#include <cstddef>

#include "src/runtime/team.hpp"
#include "src/simd/target.hpp"
#include "xdna_gemm/layout.hpp"

namespace xdna_gemm {

// Eight rows of this many columns fill whole cache lines.
inline constexpr Index panel_grain = 64;

// What the source holds of a part of the padded matrix.
inline InputView held_of(InputView source, Range rows, Range cols) {
  return source.block(rows.begin, cols.begin, std::clamp<Index>(source.rows() - rows.begin, 0, rows.size()),
                      std::clamp<Index>(source.cols() - cols.begin, 0, cols.size()));
}

// As OperandPacker::pack, for one teammate's whole work. The caller ends the copies past the cache.
using PackPanels = void (*)(InputView source, const OperandLayout& layout, Range rows, Range cols,
                            std::byte* buffer);

PackPanels pack_panels_for(CpuTarget target);

}  // namespace xdna_gemm
