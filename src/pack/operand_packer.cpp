#include "src/pack/operand_packer.hpp"

#include <array>
#include <cstring>

#include "src/front/operands.hpp"
#include "src/runtime/cache_flush.hpp"
#include "src/runtime/fork_guard.hpp"
#include "support/buffer.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

// `piece` belongs at (row, col) of the stored matrix.
void store_piece(MatrixView<const Bf16> piece, const OperandLayout& layout, Index row, Index col,
                 std::byte* buffer) {
  for (Index i = 0; i < piece.rows; ++i) {
    const ByteRange run = layout.bytes_of(row + i, col, 1, piece.cols);
    copy_past_cache(&piece(i, 0), buffer + run.offset, run.size);
  }
}

float stored_value(const OperandLayout& layout, const std::byte* buffer, Index row, Index col) {
  const auto read = [&](auto value) {
    std::memcpy(&value, buffer + layout.bytes_of(row, col, 1, 1).offset, sizeof value);
    return value;
  };
  return layout.storage == Storage::f32_rows ? read(float{}) : to_float(read(Bf16{}));
}

// Returns the operand as it is stored.
template <class View>
View checked_against(const OperandLayout& layout, View operand, std::size_t buffer_bytes) {
  const InputView given = operand;
  check_input("the operand", given);
  checked_element_count(layout.rows, layout.cols);
  const InputView stored = layout.transposed ? given.transposed() : given;
  if (stored.rows() > layout.rows || stored.cols() > layout.cols || layout.pitch < layout.cols) {
    fail(ErrorCode::invalid_argument,
         "the layout does not hold a {}x{} operand: take it from that operand's launch", given.rows(),
         given.cols());
  }
  if (std::cmp_less(buffer_bytes, layout.bytes())) {
    fail(ErrorCode::invalid_argument, "the buffer has {} bytes, and the layout needs {}", buffer_bytes,
         layout.bytes());
  }
  return layout.transposed ? operand.transposed() : operand;
}

}  // namespace

void OperandPacker::pack(InputView source, const OperandLayout& layout, Range rows, Range cols,
                         std::byte* buffer) const {
  // A piece is converted in the L1 cache. Its longer side follows the source, and it fills whole cache lines.
  constexpr Index piece_elements = 8 << 10;
  const bool transposes = source.col_stride() != 1;
  const Index piece_cols = transposes ? 64 : 2048;
  const Index piece_rows = piece_elements / piece_cols;
  const Index across = ceil_div(cols.size(), piece_cols);
  const Index down = ceil_div(rows.size(), piece_rows);
  run_team(threads_for_pass(rows.size() * cols.size(), threads_), [&](Teammate self) {
    alignas(cache_line_bytes) std::array<Bf16, piece_elements> converted;
    const Range share = self.share(across * down);
    for (Index i = share.begin; i < share.end; ++i) {
      const Index row = (transposes ? i % down : i / across) * piece_rows;
      const Index col = (transposes ? i / down : i % across) * piece_cols;
      const MatrixView<Bf16> piece = row_major(converted.data(), std::min(piece_rows, rows.size() - row),
                                               std::min(piece_cols, cols.size() - col));
      round_(source.block(row, col, std::clamp<Index>(source.rows() - row, 0, piece.rows),
                          std::clamp<Index>(source.cols() - col, 0, piece.cols)),
             piece);
      store_piece(piece, layout, rows.begin + row, cols.begin + col, buffer);
    }
    end_copies_past_cache();
  });
}

void OperandLayout::pack(InputView operand, std::span<std::byte> buffer) const {
  const InputView stored = checked_against(*this, operand, buffer.size());
  if (storage == Storage::f32_rows)
    fail(ErrorCode::invalid_argument, "C is not packed: only the NPU writes it");
  const ForkGuard whole;
  OperandPacker(find_target(), resolve_threads(0)).pack(stored, *this, {0, rows}, {0, cols}, buffer.data());
}

void OperandLayout::unpack(std::span<const std::byte> buffer, MatrixView<float> operand) const {
  const MatrixView<float> stored = checked_against(*this, operand, buffer.size());
  check_output("the operand", operand);
  const ForkGuard whole;
  mark_written({operand});
  for (Index row = 0; row < stored.rows; ++row) {
    for (Index col = 0; col < stored.cols; ++col)
      stored(row, col) = stored_value(*this, buffer.data(), row, col);
  }
}

}  // namespace xdna_gemm
