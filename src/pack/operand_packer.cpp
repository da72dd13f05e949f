#include "src/pack/operand_packer.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "src/dataflow/fused/fused.hpp"
#include "src/front/operands.hpp"
#include "src/runtime/cache_flush.hpp"
#include "src/runtime/fork_guard.hpp"
#include "support/buffer.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm {
namespace {

// `piece` belongs at (row, col) of the stored matrix.
void store_piece(MatrixView<const Bf16> piece, const OperandLayout& layout, Index row, Index col,
                 std::byte* buffer) {
  constexpr Index unit = sizeof(Bf16);
  if (layout.storage == Storage::bf16_rows) {
    for (Index i = 0; i < piece.rows; ++i)
      copy_past_cache(&piece(i, 0), buffer + ((row + i) * layout.pitch + col) * unit, piece.cols * unit);
    return;
  }
  for (Index j = 0, length = 0; j < piece.cols; j += length) {
    length = std::min(piece.cols - j, fused::tile.k - (col + j) % fused::tile.k);
    for (Index i = 0; i < piece.rows; ++i) {
      const Index offset = fused::band_offset(layout.rows, layout.cols, row + i, col + j);
      copy_past_cache(&piece(i, j), buffer + offset, length * unit);
    }
  }
}

float stored_value(const OperandLayout& layout, const std::byte* buffer, Index row, Index col) {
  const auto read = [&](auto value, Index skipped_bytes = 0) {
    std::memcpy(&value, buffer + layout.bytes_of(row, col, 1, 1).offset + skipped_bytes, sizeof value);
    return value;
  };
  if (layout.storage == Storage::f32_rows) return read(float{});
  if (layout.storage != Storage::bfp16_panels) return to_float(read(Bf16{}));
  const int exponent = read(std::uint8_t{});
  if (exponent == Bfp16Block::not_finite) return std::numeric_limits<float>::quiet_NaN();
  return std::ldexp(static_cast<float>(read(std::int8_t{}, 1 + col % group_size)), exponent - 133);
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
  const Index whole_rows = fused::tile.m * (layout.storage == Storage::bf16_bands ? Device{}.core_rows : 1);
  const bool is_tiled = layout.storage == Storage::bf16_bands || layout.storage == Storage::bfp16_panels;
  if (is_tiled && (layout.rows % whole_rows != 0 || layout.cols % fused::tile.k != 0)) {
    fail(ErrorCode::invalid_argument,
         "a layout of {} has multiples of {} rows and {} columns, not {}x{}: take it from operand_layout()",
         to_string(layout.storage), whole_rows, fused::tile.k, layout.rows, layout.cols);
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
  if (layout.storage == Storage::bfp16_panels) return pack_bfp16(source, layout, rows, cols, buffer);
  pack_bf16(source, layout, rows, cols, buffer);
}

void OperandPacker::pack_bfp16(InputView source, const OperandLayout& layout, Range rows, Range cols,
                               std::byte* buffer) const {
  run_team(threads_for_pass(rows.size() * cols.size(), threads_), [&](Teammate self) {
    // The source's contiguous runs stay whole, unless there are too few of them to share evenly.
    const Index enough = std::min(4 * panel_grain * self.team_size, std::max(rows.size(), cols.size()));
    const bool cuts_rows = source.col_stride() == 1 ? rows.size() >= enough : cols.size() < enough;
    const Range down = cuts_rows ? self.share(rows.size(), panel_grain) : Range{0, rows.size()};
    const Range across = cuts_rows ? Range{0, cols.size()} : self.share(cols.size(), panel_grain);
    pack_panels_(held_of(source, down, across), layout, {rows.begin + down.begin, rows.begin + down.end},
                 {cols.begin + across.begin, cols.begin + across.end}, buffer);
    end_copies_past_cache();
  });
}

void OperandPacker::pack_bf16(InputView source, const OperandLayout& layout, Range rows, Range cols,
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
      round_(held_of(source, {row, row + piece.rows}, {col, col + piece.cols}), piece);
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
