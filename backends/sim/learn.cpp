// A placement is trusted for other shapes only if, under it, its own stream computes the product. The
// simulator's first pass says which words meet in each core, which shows that for all inputs.
#include "backends/sim/interpreter.hpp"
#include "src/stream/read_placement.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace sim {
namespace {

// One operand's buffer, cut into the cores' tiles.
class TiledBuffer {
 public:
  TiledBuffer(Operand operand, Shape launch, const Array& array, const Work& work)
      : operand_(operand), work_(work), grid_(array.model->grid(operand, launch)) {}

  // Throws unless the stream's words, at this count of tiles, are those of one whole tile in row-major order.
  TilePlace tile(int stream, Index number) const {
    const Index size = grid_.tile_rows * grid_.tile_row_words;
    Index first = 0;
    Index seen = 0;
    bool in_order = true;
    const auto follow = [&](Index place, Index length) {
      if (seen == 0) first = place;
      const Index within_row = seen % grid_.tile_row_words;
      in_order = in_order && place == first + seen / grid_.tile_row_words * grid_.row_words + within_row &&
                 (within_row + length <= grid_.tile_row_words || grid_.tile_row_words == grid_.row_words);
      seen += length;
    };
    work_.for_each_run(
        operand_, stream, {number * size, (number + 1) * size}, follow, [&](Index address, Index) {
          fail(ErrorCode::bad_file, "stream B{} sends the slot at byte {} before it has been filled", stream,
               address * word_bytes);
        });
    const Index row = first / grid_.row_words;
    const Index word = first % grid_.row_words;
    if (!in_order || row % grid_.tile_rows != 0 || word % grid_.tile_row_words != 0) {
      fail(ErrorCode::bad_file, "what stream {0}{1} moves from byte {2} on is no tile of {0}",
           to_string(operand_), stream, first * word_bytes);
    }
    return grid_.in_matrix({row / grid_.tile_rows, word / grid_.tile_row_words});
  }

 private:
  Operand operand_;
  const Work& work_;
  TileGrid grid_;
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
void check_product(const Work& work, Shape launch, const Array& array) {
  const Design& design = array.design;
  check_counts(work, launch, design);
  const TiledBuffer a(Operand::a, launch, array, work);
  const TiledBuffer b(Operand::b, launch, array, work);
  const TiledBuffer c(Operand::c, launch, array, work);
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

// Every stream sets only the fills' locks, and counts on the one before for the others.
void check_locks_at_rest(const Array& array) {
  for (std::size_t stream = 0; stream < array.pools.size(); ++stream) {
    const SlotPlacement& place = array.placement.slots[stream];
    for (const int lock : place.drain.locks) {
      if (array.pools[stream].locks.at(lock) == 0) continue;
      fail(ErrorCode::bad_file,
           "it leaves lock {} of memory tile {} set, so the next launch drains a stale slot", lock,
           place.column);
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
    sim::check_product(sim::interpret(stream.ops, array, buffer_words), launch, array);
    sim::check_locks_at_rest(array);
    return placement;
  } catch (const Error& error) {
    fail(ErrorCode::bad_file,
         "this is not a stream for {} on {}: {}; check what it was built for with xdna-gemm inspect",
         to_string(launch), to_string(design), error.what());
  }
}

}  // namespace xdna_gemm
