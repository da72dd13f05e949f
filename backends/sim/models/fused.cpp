// The fused dataflow. A memory tile turns a tile of A into sub-tiles, which a core takes as two bands. B
// reaches the cores as the host packed it, in blocks of bfp16. The kernel's sums are its buffer of C.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/sim/flow.hpp"
#include "backends/sim/model.hpp"

namespace xdna_gemm::sim {
namespace {

class FusedModel final : public Model {
 public:
  explicit FusedModel(const Design& design) : a_streams_(design.a_streams()), rounding_(design.rounding) {}

  Index tile_words(Operand operand) const override {
    return operand == Operand::a ? m * k / 2 : operand == Operand::b ? b_tile_bytes / word_bytes : m * n;
  }

  TileGrid grid(Operand operand, Shape launch) const override {
    if (operand == Operand::c) return {m, n, launch.n + c_padding_words};
    // The tiles of one strip of A, or of one panel of B, follow one another.
    TileGrid grid{1, tile_words(operand), launch.k / k * tile_words(operand), transposed_place};
    if (operand == Operand::a) {
      grid.in_matrix = [streams = a_streams_, strips = launch.m / m / a_streams_](TilePlace stored) {
        return TilePlace{stored.row % strips * streams + stored.row / strips, stored.col};
      };
    }
    return grid;
  }

  // The exact arithmetic takes bf16 and makes the blocks itself. So it is given values from which it makes
  // B's own blocks again, and a column that has a block with no such values is left to the scalar model.
  void multiply(const Step& step, CoreScratch& scratch) const override {
    const auto a = row_major(scratch.a.data<Bf16>(), step.sums.rows, k);
    const auto b = col_major(scratch.b.data<Bf16>(), k, step.sums.cols);
    for (Index y = 0; y < a.rows / m; ++y)
      receive_a(reinterpret_cast<const Bf16*>(step.a) + y * m * k, a.block(y * m, 0, m, k), scratch);

    for (Index first = 0, col = 0; first < b.cols; first = ++col) {
      while (col < b.cols && recover_column(step.b, col, &b(0, col))) ++col;
      step.accumulate(a, b.block(0, first, k, col - first), step.sums.block(0, first, a.rows, col - first),
                      scratch.arithmetic);
      if (col < b.cols) multiply_column(a, step, col);
    }
  }

  void send(MatrixView<const float> sums, float* tile, CoreScratch& scratch) const override {
    float* const core = scratch.core.data<float>();
    for (Index row = 0; row < m; ++row) {
      for (Index col = 0; col < n; col += side) std::copy_n(&sums(row, col), side, core + place(row, col, n));
    }
    read_by(c_transform, core, tile);
  }

 private:
  static constexpr Index m = 64;
  static constexpr Index k = 128;
  static constexpr Index n = 64;
  static constexpr Index band_rows = 32;
  static constexpr Index side = 8;  // of a sub-tile
  static constexpr Index block_bytes = 1 + group_size;
  static constexpr Index b_tile_bytes = k * n / group_size * block_bytes;
  static constexpr Index c_padding_words = 64;  // after each row

  static constexpr Pattern a_transform{.sizes = {8, 16, 8, 8}, .strides = {1024, 8, 128, 1}};
  static constexpr Pattern c_transform{.sizes = {8, 8, 8, 8}, .strides = {512, 8, 64, 1}};

  // Where the kernel has an element of a band, or of its sums: in row-major sub-tiles, each row-major.
  static constexpr Index place(Index row, Index col, Index cols) {
    return (row / side * (cols / side) + col / side) * side * side + row % side * side + col % side;
  }

  static void receive_a(const Bf16* tile, MatrixView<Bf16> to, CoreScratch& scratch) {
    read_by(a_transform, tile, scratch.core.data<Bf16>());
    for (Index row = 0; row < m; ++row) {
      const Bf16* const band = scratch.core.data<Bf16>() + row / band_rows * band_rows * k;
      for (Index depth = 0; depth < k; depth += side)
        std::copy_n(band + place(row % band_rows, depth, k), side, &to(row, depth));
    }
  }

  // The kernel reads a sub-tile as a block for each of 8 columns, and goes down K before it goes across.
  static Bfp16Block block_at(const std::byte* tiles, Index depth, Index col) {
    const Index subtile = col / side * (k / side) + depth / side;
    const std::byte* const bytes = tiles + (subtile * side + col % side) * block_bytes;
    Bfp16Block block{.exponent = std::to_integer<int>(bytes[0])};
    std::memcpy(block.mantissas.data(), bytes + 1, group_size);
    return block;
  }

  // Returns false if no eight values of bf16 convert to this block, or to one that acts like it.
  static bool recover_values(const Bfp16Block& block, Bf16* values) {
    constexpr Bf16 not_a_number{0x7FC0};
    if (block.exponent == Bfp16Block::not_finite) {
      std::fill_n(values, group_size, not_a_number);
      return true;
    }
    int largest = 0;
    bool all_normal = true;
    for (Index i = 0; i < group_size; ++i) {
      const int mantissa = block.mantissas[i];  // NOLINT(bugprone-signed-char-misuse): it is a number
      // -128 itself would raise the block's exponent, and both roundings take -127.5 to it.
      const auto bits = std::bit_cast<std::uint32_t>(std::max(static_cast<float>(mantissa), -127.5F)) >> 16;
      const int magnitude = static_cast<int>(bits & 0x7FFF) + (block.exponent - 133) * 0x80;
      values[i].bits = mantissa == 0 ? 0 : static_cast<std::uint16_t>((bits & 0x8000) | (magnitude & 0x7FFF));
      all_normal &= mantissa == 0 || magnitude >= 0x80;
      largest = std::max(largest, std::abs(mantissa));
    }
    return all_normal && (largest == 0 || largest >= 64);
  }

  static bool recover_column(const std::byte* tiles, Index col, Bf16* values) {
    for (Index depth = 0; depth < k; depth += group_size) {
      if (!recover_values(block_at(tiles, depth, col), values + depth)) return false;
    }
    return true;
  }

  void multiply_column(MatrixView<const Bf16> a, const Step& step, Index col) const {
    for (Index depth = 0; depth < k; depth += group_size) {
      const Bfp16Block right = block_at(step.b, depth, col);
      for (Index row = 0; row < a.rows; ++row) {
        float& sum = step.sums(row, col);
        if (std::isnan(sum)) continue;
        std::array<float, group_size> left{};
        std::transform(&a(row, depth), &a(row, depth) + group_size, left.begin(), to_float);
        sum = multiply_accumulate(sum, to_bfp16(left, rounding_), right);
      }
    }
  }

  Index a_streams_;
  Rounding rounding_;
};

}  // namespace

std::unique_ptr<Model> make_fused_model(const Design& design) { return std::make_unique<FusedModel>(design); }

}  // namespace xdna_gemm::sim
