// Where a layout puts things. src/pack/operand_packer.cpp moves the values.
#include "xdna_gemm/layout.hpp"

#include "src/base/saturating.hpp"

namespace xdna_gemm {

Index OperandLayout::bytes() const {
  return saturating_product(saturating_product(rows, pitch), unit_bytes());
}

Index OperandLayout::unit_bytes() const { return storage == Storage::f32_rows ? 4 : 2; }

ByteRange OperandLayout::bytes_of(Index row, Index col, Index height, Index width) const {
  return {(row * pitch + col) * unit_bytes(), ((height - 1) * pitch + width) * unit_bytes()};
}

}  // namespace xdna_gemm
