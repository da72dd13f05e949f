// A placement is trusted for other shapes only if, under it, its own stream computes the product. The
// simulator's first pass says which words meet in each core, which shows that for all inputs.
#include "backends/sim/interpreter.hpp"
#include "src/stream/read_placement.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace sim {
namespace {

// Counted in tiles, in the matrix as it is multiplied.
struct TilePlace {
  Index row = 0;
  Index col = 0;
  friend bool operator==(const TilePlace&, const TilePlace&) = default;
};

// One operand's buffer, cut into the cores' tiles.
class TiledBuffer {
 public:
  TiledBuffer(Operand operand, Shape launch, const Design& design, const Work& work)
      : operand_(operand),
        flows_(work.flows[operand]),
        transposed_(operand == Operand::b && design.b_layout == BLayout::col) {
    const auto stored = [&](Shape shape) {
      const Index rows = operand == Operand::b ? shape.k : shape.m;
      const Index cols = operand == Operand::a ? shape.k : shape.n;
      return std::pair(transposed_ ? cols : rows,
                       (transposed_ ? rows : cols) * element_bytes(operand) / word_bytes);
    };
    std::tie(tile_rows_, tile_row_words_) = stored(design.tile);
    row_words_ = stored(launch).second;
  }

  // Throws unless the stream's words, at this count of tiles, are those of one whole tile in row-major order.
  TilePlace tile(int stream, Index number) const {
    const Index size = tile_rows_ * tile_row_words_;
    Index first = 0;
    Index seen = 0;
    bool in_order = true;
    flows_[stream].for_each_run({number * size, (number + 1) * size}, [&](Index place, Index length) {
      if (seen == 0) first = place;
      const Index within_row = seen % tile_row_words_;
      in_order = in_order && place == first + seen / tile_row_words_ * row_words_ + within_row &&
                 (within_row + length <= tile_row_words_ || tile_row_words_ == row_words_);
      seen += length;
    });
    const Index row = first / row_words_;
    const Index word = first % row_words_;
    if (!in_order || row % tile_rows_ != 0 || word % tile_row_words_ != 0) {
      fail(ErrorCode::bad_file, "what stream {0}{1} moves from byte {2} on is no tile of {0}",
           to_string(operand_), stream, first * word_bytes);
    }
    const TilePlace stored{row / tile_rows_, word / tile_row_words_};
    return transposed_ ? TilePlace{stored.col, stored.row} : stored;
  }

 private:
  Operand operand_;
  const std::vector<Flow>& flows_;
  bool transposed_;
  Index tile_rows_ = 0;
  Index tile_row_words_ = 0;
  Index row_words_ = 0;
};

// The first pass has shown that no tile of C is written twice, so the right number of them is all of C.
void check_counts(const Work& work, Shape launch, const Design& design) {
  const auto [k_tiles, c_tiles] = parameter_values(launch, design);
  if (work.k_tiles != k_tiles || work.rounds != c_tiles) {
    fail(ErrorCode::bad_file, "each core makes {} tiles of C over {} tiles of K, and should make {} over {}",
         work.rounds, work.k_tiles, c_tiles, k_tiles);
  }
}

// Each tile of C must come from its own row of A and column of B. The rounding needs K to ascend.
void check_product(const Work& work, Shape launch, const Design& design) {
  check_counts(work, launch, design);
  const TiledBuffer a(Operand::a, launch, design, work);
  const TiledBuffer b(Operand::b, launch, design, work);
  const TiledBuffer c(Operand::c, launch, design, work);
  const int rows = design.device.core_rows;
  const int sharing_a = design.rows_per_a_stream();
  std::vector<TilePlace> a_tiles(rows);
  std::vector<TilePlace> c_tiles(core_count(design));
  for (Index round = 0; round < work.rounds; ++round) {
    for (int core = 0; core < std::ssize(c_tiles); ++core)
      c_tiles[core] = c.tile(core / rows, round * rows + core % rows);
    for (Index depth = 0; depth < work.k_tiles; ++depth) {
      const Index step = round * work.k_tiles + depth;
      for (int row = 0; row < rows; ++row)
        a_tiles[row] = a.tile(row / sharing_a, step * sharing_a + row % sharing_a);
      for (int column = 0; column < design.columns; ++column) {
        const TilePlace right = b.tile(column, step);
        for (int row = 0; row < rows; ++row) {
          const TilePlace left = a_tiles[row];
          const TilePlace sum = c_tiles[column * rows + row];
          if (left == TilePlace{sum.row, depth} && right == TilePlace{depth, sum.col}) continue;
          fail(ErrorCode::bad_file,
               "term {} of C's tile ({}, {}) is A's tile ({}, {}) times B's tile ({}, {})", depth, sum.row,
               sum.col, left.row, left.col, right.row, right.col);
        }
      }
    }
  }
}

}  // namespace
}  // namespace sim

Placement learn_placement(std::span<const std::uint32_t> words, Shape launch, const Design& design) {
  const InstructionStream stream = decode_stream(words);
  const LaunchBytes bytes = launch_bytes(launch, design);
  try {
    if (const auto violation = launch_violation(launch, design))
      fail(ErrorCode::bad_file, "that cannot be one launch, as {}", to_string(*violation));
    Placement placement = read_placement(stream, launch, design);
    sim::Array array = sim::Array::load(design, placement, true);
    const PerOperand<Index> buffer_words{{bytes.a / word_bytes, bytes.b / word_bytes, bytes.c / word_bytes}};
    sim::check_product(sim::interpret(stream.ops, array, buffer_words), launch, design);
    return placement;
  } catch (const Error& error) {
    fail(ErrorCode::bad_file,
         "this is not a stream for {} on {}: {}; check what it was built for with xdna-gemm inspect",
         to_string(launch), to_string(design), error.what());
  }
}

}  // namespace xdna_gemm
