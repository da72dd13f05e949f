#include "backends/cpu/blocking.hpp"

#include <algorithm>
#include <limits>

namespace xdna_gemm::cpu {
namespace {

// A tile of A this deep (12 to 24 KiB) stays in a 32 KiB L1 cache while B's panels flow past it.
constexpr Index max_step_depth = 768;

// 192 KiB: a packed slice shares the L2 cache with the source of the next, which is as large on a CPU that
// multiplies f32 (512 KiB of L2) and twice as large on one that multiplies bf16 (1 MiB).
constexpr Index max_slice_words = 48 << 10;
constexpr Index max_slice_lines = 192;

// 4 MiB each for the resident block and for sums kept between spans: half of a laptop's L3 cache together.
constexpr Index max_shared_words = 1 << 20;

// A streamed element is packed again for every resident block. This many lines make that a few percent.
constexpr Index min_resident_lines = 512;
constexpr Index max_resident_lines = 1536;

// Up to here a product with a PackedMatrix waits mostly on memory.
constexpr Index few_rows = 16;

// Packing one element takes about as long as this many multiply-adds in the register block.
constexpr Index pack_cost_macs = 12;

// Below this, a second thread saves less than it costs to wake: about 10 microseconds of work.
constexpr double min_parallel_macs = 1 << 19;

// The size of the fewest equal pieces, each a multiple of `grain`, that cover `total` within about `limit`.
Index even_piece(Index total, Index limit, Index grain) {
  const Index grains = ceil_div(total, grain);
  return ceil_div(grains, ceil_div(grains, std::max<Index>(1, limit / grain))) * grain;
}

// Picks the units that give the busiest thread the least to do. Narrow slices cost only a little reuse, but
// each further part of the resident block packs the streamed operand once more.
void choose_units(Blocking& blocking, Index widest_slice) {
  const Index streamed_grains = ceil_div(blocking.sweep_lines, blocking.streamed_grain);
  const Index resident_grains = ceil_div(blocking.resident_lines, blocking.resident_grain);
  const Index widest = std::max<Index>(1, widest_slice / blocking.streamed_grain);
  Index least_cost = std::numeric_limits<Index>::max();
  for (Index parts = 1; parts <= std::min<Index>(blocking.threads, resident_grains); ++parts) {
    const Index part_lines = ceil_div(resident_grains, parts) * blocking.resident_grain;
    const Index rounds = ceil_div(ceil_div(streamed_grains, widest) * parts, blocking.threads);
    const Index slices = std::min(streamed_grains, rounds * blocking.threads / parts);
    const Index slice_lines = ceil_div(streamed_grains, slices) * blocking.streamed_grain;
    // Slices differ by at most a grain and are dealt out evenly, so a thread's total is within one of the
    // mean.
    const Index busiest_grains =
        ceil_div(ceil_div(slices * parts, blocking.threads) * streamed_grains, slices);
    const Index cost = busiest_grains * (part_lines + pack_cost_macs);
    if (cost < least_cost) {
      least_cost = cost;
      blocking.slices = slices;
      blocking.slice_lines = slice_lines;
      blocking.resident_parts = parts;
    }
  }
}

}  // namespace

Blocking choose_blocking(Shape shape, const Geometry& geometry, int threads, bool b_is_packed) {
  Blocking blocking;
  const double macs = static_cast<double>(shape.k) *
                      static_cast<double>(shape.m * shape.n + pack_cost_macs * (shape.m + shape.n));
  blocking.threads = macs < min_parallel_macs ? 1 : threads;
  blocking.streams_a = shape.m > shape.n && !b_is_packed;
  blocking.has_few_rows = b_is_packed && shape.m <= few_rows;
  blocking.resident_grain = blocking.streams_a ? geometry.tile_cols : geometry.tile_rows;
  blocking.streamed_grain = blocking.streams_a ? geometry.tile_rows : geometry.tile_cols;
  const Index resident = blocking.streams_a ? shape.n : shape.m;
  const Index streamed = blocking.streams_a ? shape.m : shape.n;

  // Steps start on whole chunks of bf16 pairs, so that they also suit a PackedMatrix.
  const Index words = geometry.words(shape.k);
  const Index step_words = even_piece(words, geometry.words(max_step_depth), 2 * chunk_words);
  const Index lines_that_fit = std::clamp(max_shared_words / words, min_resident_lines, max_resident_lines);
  blocking.resident_lines =
      even_piece(resident, lines_that_fit + blocking.resident_grain, blocking.resident_grain);
  const Index span_words = even_piece(words, max_shared_words * 5 / 4 / blocking.resident_lines, step_words);
  blocking.step_depth = step_words * geometry.depth_per_word;
  blocking.span_depth = span_words * geometry.depth_per_word;
  const Index longest_sweep = span_words >= words ? streamed : max_shared_words / blocking.resident_lines;
  blocking.sweep_lines =
      even_piece(streamed, round_up(longest_sweep, blocking.streamed_grain), blocking.streamed_grain);

  // The kernels for one and two rows take two register blocks' columns at once.
  const Index widest_slice = std::clamp(
      max_slice_words / step_words, (blocking.has_few_rows ? 2 : 1) * geometry.tile_cols, max_slice_lines);
  choose_units(blocking, widest_slice);
  blocking.group_cols = widest_slice / geometry.tile_cols * geometry.tile_cols;
  return blocking;
}

}  // namespace xdna_gemm::cpu
