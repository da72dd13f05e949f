// How an operand of one launch lies in the NPU's buffer. A layout is a plain value, which a design's dataflow
// chooses: staging, the cache of converted operands and any test bench ask it, and assume nothing.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm {

enum class Storage {
  bf16_rows,
  f32_rows,
  // A, in row-major tiles of 64 x 128. The tiles of a strip of 64 rows follow one another, and the strips go
  // in the order 0, 4, 8, ..., 1, 5, 9, ..., so that each of the four streams reads one unbroken run.
  bf16_bands,
  // B's transpose, in blocks of 8 along K. B[p, j] is in block (j/64) 8K + (p/128) 1024 + (j%64/8) 128 +
  // (p%128/8) 8 + j%8.
  bfp16_panels,
};

XDNA_GEMM_API std::string_view to_string(Storage storage);  // as the enumerator is spelt

// The exponent, and then eight signed mantissas in ascending K.
inline constexpr Index bfp16_block_bytes = 9;

struct ByteRange {
  Index offset = 0;
  Index size = 0;
  friend bool operator==(const ByteRange&, const ByteRange&) = default;
};

// Rows and columns are those of the stored matrix, with its padding.
struct XDNA_GEMM_API OperandLayout {
  Storage storage = Storage::bf16_rows;
  Index rows = 0;
  Index cols = 0;
  bool transposed = false;  // the stored matrix is the operand's transpose
  Index pitch = cols;       // elements from one row to the next, where it is stored by rows
  Rounding rounding = Rounding::ties_to_even;  // to bfp16

  // It saturates at the largest Index.
  Index bytes() const;

  // What a transfer's Pattern counts in: an element, unless that is no whole number of bytes.
  Index unit_bytes() const;

  // The least range that holds a block, which is not empty.
  ByteRange bytes_of(Index row, Index col, Index height, Index width) const;

  // Converts the operand, M x K for A and K x N for B, and pads it with zeros. `buffer` holds bytes() or
  // more.
  void pack(InputView operand, std::span<std::byte> buffer) const;

  // The values that the buffer holds for the operand's top left corner.
  void unpack(std::span<const std::byte> buffer, MatrixView<float> operand) const;

  friend bool operator==(const OperandLayout&, const OperandLayout&) = default;
};

// Throws unless `launch` is a multiple of design.block().
XDNA_GEMM_API OperandLayout operand_layout(Operand operand, Shape launch, const Design& design);

}  // namespace xdna_gemm
