// The plain dataflow: the shims cut tiles out of bf16 matrices, and the memory tiles turn them into the
// kernel's sub-tiles. Those two ideas of a sub-tile are stated apart, so they check each other.
#include "backends/sim/flow.hpp"
#include "backends/sim/model.hpp"
#include "xdna_gemm/subtile.hpp"

namespace xdna_gemm::sim {
namespace {

class PlainModel final : public Model {
 public:
  explicit PlainModel(const Design& design) : tile_(design.tile), b_layout_(design.b_layout) {
    for (const Operand operand : all_operands) {
      transforms_[operand] = memory_tile_pattern(operand, design);
      subtiles_[operand] = subtile_layout(operand, design);
    }
  }

  Index tile_words(Operand operand) const override {
    const auto [rows, row_words] = stored(operand, tile_);
    return rows * row_words;
  }

  TileGrid grid(Operand operand, Shape launch) const override {
    const auto [rows, row_words] = stored(operand, tile_);
    TileGrid grid{rows, row_words, stored(operand, launch).second};
    if (is_transposed(operand)) grid.in_matrix = transposed_place;
    return grid;
  }

  void multiply(const Step& step, CoreScratch& scratch) const override {
    const auto [m, k, n] = tile_;
    const auto a = row_major(scratch.a.data<Bf16>(), step.sums.rows, k);
    const auto b = b_layout_ == BLayout::col ? col_major(scratch.b.data<Bf16>(), k, step.sums.cols)
                                             : row_major(scratch.b.data<Bf16>(), k, step.sums.cols);
    for (Index y = 0; y < a.rows / m; ++y) receive(Operand::a, step.a, y, a.block(y * m, 0, m, k), scratch);
    for (Index x = 0; x < b.cols / n; ++x) receive(Operand::b, step.b, x, b.block(0, x * n, k, n), scratch);
    step.accumulate(a, b, step.sums, scratch.arithmetic);
  }

  void send(MatrixView<const float> sums, float* tile, CoreScratch& scratch) const override {
    const std::span core(scratch.core.data<float>(), static_cast<std::size_t>(sums.rows * sums.cols));
    pack_subtiles(sums, subtiles_[Operand::c], core);
    read_by(transforms_[Operand::c], core.data(), tile);
  }

 private:
  bool is_transposed(Operand operand) const { return operand == Operand::b && b_layout_ == BLayout::col; }

  // The rows of an operand of this shape, and the words in each.
  std::pair<Index, Index> stored(Operand operand, Shape shape) const {
    Index rows = operand == Operand::b ? shape.k : shape.m;
    Index cols = operand == Operand::a ? shape.k : shape.n;
    if (is_transposed(operand)) std::swap(rows, cols);
    return {rows, cols * element_bytes(operand) / word_bytes};
  }

  void receive(Operand operand, const std::byte* tiles, Index which, MatrixView<Bf16> to,
               CoreScratch& scratch) const {
    const Index count = to.rows * to.cols;
    const std::span core(scratch.core.data<Bf16>(), static_cast<std::size_t>(count));
    read_by(transforms_[operand], reinterpret_cast<const Bf16*>(tiles) + which * count, core.data());
    unpack_subtiles(core, subtiles_[operand], to);
  }

  Shape tile_;
  BLayout b_layout_;
  PerOperand<Pattern> transforms_;
  PerOperand<SubtileLayout> subtiles_;
};

}  // namespace

std::unique_ptr<Model> make_plain_model(const Design& design) { return std::make_unique<PlainModel>(design); }

}  // namespace xdna_gemm::sim
