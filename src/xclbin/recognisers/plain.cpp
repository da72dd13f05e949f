// The plain dataflow: the memory tiles cut all three operands into some kernel's sub-tiles.
#include <cmath>

#include "src/plan/geometry.hpp"
#include "src/xclbin/recogniser.hpp"

namespace xdna_gemm::xclbin {
namespace {

// Three areas fix three sides.
std::optional<Shape> tile_of_areas(Index mk, Index kn, Index mn) {
  if (mk == 0 || kn == 0 || mn == 0) return std::nullopt;
  const Index m = std::llround(std::sqrt(static_cast<double>(mk * mn) / static_cast<double>(kn)));
  if (m == 0 || mk % m != 0 || mn % m != 0 || mk / m * (mn / m) != kn) return std::nullopt;
  return Shape{m, mk / m, mn / m};
}

// A DMA sees a sub-tile's rows as so many words.
bool walks_subtiles(const TileTraffic& traffic, SubtileWalk walk, Index rows, Index cols, Index sub_rows,
                    Index sub_cols, Index element_bytes) {
  if (rows % sub_rows != 0 || cols % sub_cols != 0 || traffic.walked_words % traffic.core_words != 0)
    return false;
  const Index per_word = word_bytes / element_bytes;
  const Index stacked_rows = rows * (traffic.walked_words / traffic.core_words);
  return traffic.walk == simplest_loops(walk(stacked_rows, cols / per_word, sub_rows, sub_cols / per_word));
}

void add_readings(std::vector<KernelReading>& readings, KernelReading kernel, const TileTraffic& a,
                  const TileTraffic& b, const TileTraffic& c) {
  const auto [m, k, n] = kernel.tile;
  const auto [r, s, t] = kernel.vmac;
  if (!walks_subtiles(a, into_subtiles, m, k, r, s, kernel.input_bytes)) return;
  for (const BLayout b_layout : {BLayout::col, BLayout::row}) {
    const bool b_fits = b_layout == BLayout::row
                            ? walks_subtiles(b, into_subtiles, k, n, s, t, kernel.input_bytes)
                            : walks_subtiles(b, into_subtiles, n, k, t, s, kernel.input_bytes);
    for (const BLayout c_layout : {BLayout::row, BLayout::col}) {
      const bool c_fits = c_layout == BLayout::row
                              ? walks_subtiles(c, out_of_subtiles, m, n, r, t, kernel.output_bytes)
                              : walks_subtiles(c, out_of_subtiles, n, m, t, r, kernel.output_bytes);
      kernel.b_layout = b_layout;
      kernel.c_layout = c_layout;
      if (b_fits && c_fits) readings.push_back(kernel);
    }
  }
}

}  // namespace

// The widths and sub-tiles are those of mlir-aie's kernels. 8-bit inputs can pass for half as many 16-bit
// ones, so the first widths that fit are taken.
std::vector<KernelReading> recognise_plain(const TileTraffic& a, const TileTraffic& b, const TileTraffic& c) {
  constexpr std::pair<Index, Index> widths[] = {{2, 4}, {2, 2}, {1, 4}, {1, 2}, {1, 1}};
  constexpr Shape vmacs[] = {{4, 8, 4}, {4, 8, 8}, {8, 8, 8}, {4, 4, 4}, {4, 4, 8}};
  std::vector<KernelReading> readings;
  for (const auto& [input_bytes, output_bytes] : widths) {
    const auto tile =
        tile_of_areas(a.core_words * word_bytes / input_bytes, b.core_words * word_bytes / input_bytes,
                      c.core_words * word_bytes / output_bytes);
    if (!tile) continue;
    for (const Shape vmac : vmacs) {
      add_readings(readings,
                   {.tile = *tile, .vmac = vmac, .input_bytes = input_bytes, .output_bytes = output_bytes}, a,
                   b, c);
    }
    if (!readings.empty()) break;
  }
  return readings;
}

}  // namespace xdna_gemm::xclbin
