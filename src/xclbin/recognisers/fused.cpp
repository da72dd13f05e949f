// The fused dataflow: a core takes A half a tile at a time, and B in blocks of bfp16, from a channel that the
// xclbin leaves for each stream to program.
#include "src/dataflow/fused/fused.hpp"

#include "src/plan/geometry.hpp"
#include "src/xclbin/recogniser.hpp"

namespace xdna_gemm::xclbin {

std::vector<KernelReading> recognise_fused(const TileTraffic& a, const TileTraffic& b, const TileTraffic& c) {
  constexpr Shape vmac{8, 8, 8};
  constexpr Index per_word = word_bytes / element_bytes(Operand::a);
  const auto [m, k, n] = fused::tile;
  const TileTraffic bands{fused::band_rows * k / per_word, m * k / per_word,
                          simplest_loops(into_subtiles(m, k / per_word, vmac.m, vmac.k / per_word))};
  const TileTraffic blocks{fused::b_tile_bytes / word_bytes};
  // One descriptor may send a core's tile, or the whole stack.
  const Index stacked_rows = c.walked_words / (m * n) * m;
  const TileTraffic sums{m * n, stacked_rows * n,
                         simplest_loops(out_of_subtiles(stacked_rows, n, vmac.m, vmac.n))};
  if (a != bands || b != blocks || c != sums) return {};
  return {{fused::tile, vmac, BLayout::col, BLayout::row, element_bytes(Operand::a),
           element_bytes(Operand::c), Dataflow::fused}};
}

}  // namespace xdna_gemm::xclbin
