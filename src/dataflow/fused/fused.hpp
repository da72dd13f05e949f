// The dataflow of upstream's fused kernel, for bfp16. The host packs A and B in the order that the cores read
// them, so the shims move long unbroken runs, and B is already in blocks.
//
// The cores take the blocks of C in column-major order. A column's panel of B, 64 columns by all of K, goes
// through a ring of slots in its memory tile. If the panel fits there it is read from the host once, and
// replayed for every block of rows. Every task is queued at the start, and only C is awaited.
#pragma once

#include "src/dataflow/dataflow.hpp"

namespace xdna_gemm::fused {

// A core holds a tile of B while both bands of a tile of A pass it.
inline constexpr Shape tile{64, 128, 64};
inline constexpr Index band_rows = 32;
inline constexpr Index stack_bytes = 4096;

inline constexpr Index a_tile_bytes = tile.m * tile.k * 2;
inline constexpr Index b_tile_bytes = tile.k * tile.n / 8 * bfp16_block_bytes;
inline constexpr Index c_tile_bytes = tile.m * tile.n * 4;

// What a memory tile has left for B beside two tiles of A and two stacks of C: K up to 4992.
inline constexpr Index pool_bytes = 39 * b_tile_bytes;

// Where Storage::bf16_bands puts an element of a `rows` x `cols` matrix, in bytes.
constexpr Index band_offset(Index rows, Index cols, Index row, Index col) {
  constexpr Index streams = Device{}.core_rows;
  const Index strip = row / tile.m % streams * (rows / tile.m / streams) + row / tile.m / streams;
  return (strip * (cols / tile.k) + col / tile.k) * a_tile_bytes + (row % tile.m * tile.k + col % tile.k) * 2;
}

// Where Storage::bfp16_panels puts the block that holds an element, in bytes.
constexpr Index panel_offset(Index cols, Index row, Index col) {
  const Index block = row % tile.n / 8 * tile.k + col % tile.k / 8 * 8 + row % 8;
  return (row / tile.n * (cols / tile.k) + col / tile.k) * b_tile_bytes + block * bfp16_block_bytes;
}

extern const DataflowRules rules;

}  // namespace xdna_gemm::fused
