// Where a layout puts things. src/pack/operand_packer.cpp moves the values.
#include "xdna_gemm/layout.hpp"

#include <algorithm>

#include "src/base/names.hpp"
#include "src/base/saturating.hpp"
#include "src/dataflow/fused/fused.hpp"

namespace xdna_gemm {
namespace {

constexpr Index a_streams = Device{}.core_rows;
constexpr Index block_values = 8;

// The bytes of one element, or of the block of bfp16 that holds it.
ByteRange place_of(const OperandLayout& layout, Index row, Index col) {
  const Index unit = layout.unit_bytes();
  if (layout.storage == Storage::bf16_bands)
    return {fused::band_offset(layout.rows, layout.cols, row, col), unit};
  if (layout.storage == Storage::bfp16_panels)
    return {fused::panel_offset(layout.cols, row, col), bfp16_block_bytes};
  return {(row * layout.pitch + col) * unit, unit};
}

}  // namespace

std::string_view to_string(Storage storage) {
  return EnumNames<Storage, 4>{"storage", {"bf16_rows", "f32_rows", "bf16_bands", "bfp16_panels"}}.name(
      storage);
}

Index OperandLayout::bytes() const {
  if (storage == Storage::bfp16_panels)
    return saturating_product(rows, cols / block_values * bfp16_block_bytes);
  return saturating_product(saturating_product(rows, pitch), unit_bytes());
}

Index OperandLayout::unit_bytes() const {
  return storage == Storage::f32_rows ? 4 : storage == Storage::bfp16_panels ? 1 : 2;
}

// Places rise along rows and columns, except that bands deal their strips of rows out to the streams.
ByteRange OperandLayout::bytes_of(Index row, Index col, Index height, Index width) const {
  const Index last_row = row + height - 1;
  ByteRange first = place_of(*this, row, col);
  ByteRange last = place_of(*this, last_row, col + width - 1);
  if (storage == Storage::bf16_bands) {
    const Index block_rows = a_streams * fused::tile.m;
    const Index next_block = round_up(row, block_rows);
    if (next_block <= last_row && row % block_rows >= fused::tile.m) first = place_of(*this, next_block, col);
    const Index previous_block_end = (last_row + 1) / block_rows * block_rows - 1;
    if (previous_block_end >= row && last_row % block_rows < block_rows - fused::tile.m)
      last = place_of(*this, previous_block_end, col + width - 1);
  }
  return {first.offset, last.offset + last.size - first.offset};
}

}  // namespace xdna_gemm
