#include "backends/cpu/blocking.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace xdna_gemm::cpu {
namespace {

// A tile of A this deep (12 to 24 KiB) stays in a 32 KiB L1 cache while B's panels flow past it.
constexpr Index max_step_depth = 768;

// A packed slice shares the L2 cache with the source of the next. That is twice as large if the slice holds
// bf16, and the cache has 1 MiB with AVX-512 and otherwise half of that.
Index max_slice_words(const Geometry& geometry) {
  return (geometry.lanes == 16 && geometry.depth_per_word == 1 ? 80 : 48) << 10;
}

// A shallow product mostly writes C, which goes faster in long runs.
bool is_shallow(Index depth) { return depth <= 32; }
Index max_slice_lines(Index depth) { return is_shallow(depth) ? 768 : 192; }

// 4 MiB each for the resident block and for sums kept between spans: half of a laptop's L3 cache together.
constexpr Index max_shared_words = 1 << 20;

// A streamed element is packed again for every resident block. This many lines make that a few percent.
constexpr Index min_resident_lines = 512;
constexpr Index max_resident_lines = 1536;

// Up to here a product with a PackedMatrix waits mostly on memory.
constexpr Index few_rows = 16;

// Up to here, packing an operand again is faster than reading what another core has packed, and fast cores do
// not wait long for slow ones: about 250 microseconds of work.
constexpr double max_apart_macs = 1 << 27;

// Where two cores write one row of C, each one's prefetcher takes lines away from the other.
constexpr double shared_row_cost_macs = 4096;

// Finer work than this costs more in bookkeeping than it evens out: about 10 microseconds.
constexpr Index min_tail_macs = 1 << 20;
constexpr Index max_tail_tasks = 4;

// Of the resident block, packed in a microsecond or two.
constexpr Index piece_elements = 12 << 10;

// With less to do, a thread saves less than it costs: about 5 microseconds of work.
constexpr double min_macs_per_thread = 1 << 18;

// With the packing.
double cost_macs(Shape shape) {
  return static_cast<double>(shape.k) *
         static_cast<double>(shape.m * shape.n + pack_cost_macs * (shape.m + shape.n));
}

// The size of the fewest equal pieces, each a multiple of `grain`, that cover `total` within about `limit`.
Index even_piece(Index total, Index limit, Index grain) {
  const Index grains = ceil_div(total, grain);
  return ceil_div(grains, ceil_div(grains, std::max<Index>(1, limit / grain))) * grain;
}

// A larger team may have slow cores in it, and is dealt finer work.
bool may_be_uneven(const Blocking& blocking) { return blocking.threads > 2 && !blocking.has_few_rows; }
constexpr Index min_uneven_rounds = 4;  // units for each thread

// Picks the units with which the team should end soonest. Narrow slices cost only a little reuse, but each
// further part of the resident block packs the streamed operand once more.
void choose_units(Blocking& blocking, Index widest_slice) {
  const Index threads = blocking.threads;
  const Index streamed_grains = ceil_div(blocking.sweep_lines, blocking.streamed_grain);
  const Index resident_grains = ceil_div(blocking.resident_lines, blocking.resident_grain);
  const Index widest = std::max<Index>(1, widest_slice / blocking.streamed_grain);
  Index least_cost = std::numeric_limits<Index>::max();
  for (Index parts = 1; parts <= std::min(threads, resident_grains); ++parts) {
    const Index part_lines = ceil_div(resident_grains, parts) * blocking.resident_grain;
    const Index rounds = std::max(ceil_div(ceil_div(streamed_grains, widest) * parts, threads),
                                  may_be_uneven(blocking) ? min_uneven_rounds : 1);
    const Index slices = std::min(streamed_grains, rounds * threads / parts);
    // Equal cores end within a grain of the mean. Others take over work, and end within a tail's task of it.
    const Index busiest_lines =
        may_be_uneven(blocking)
            ? streamed_grains * parts * blocking.streamed_grain / threads +
                  blocking.streamed_grain / (streamed_grains * parts < threads ? 1 : 4)
            : ceil_div(ceil_div(slices * parts, threads) * streamed_grains, slices) * blocking.streamed_grain;
    const Index cost = busiest_lines * (part_lines + pack_cost_macs);
    if (cost < least_cost) {
      least_cost = cost;
      blocking.slices = slices;
      blocking.slice_lines = ceil_div(streamed_grains, slices) * blocking.streamed_grain;
      blocking.resident_parts = parts;
    }
  }
}

// Narrower slices are free. Parts pack the slice again, which only long ones repay.
void choose_tail(Blocking& blocking) {
  if (blocking.threads == 1 || blocking.has_few_rows) return;
  const Index part_lines = blocking.resident_lines / blocking.resident_parts;
  const Index tasks = std::clamp<Index>(
      part_lines * blocking.slice_lines * blocking.span_depth / min_tail_macs, 1, max_tail_tasks);
  blocking.tail_slices = std::min(tasks, blocking.slice_lines / blocking.streamed_grain);
  if (may_be_uneven(blocking) && tasks > blocking.tail_slices && part_lines >= 8 * pack_cost_macs)
    blocking.tail_parts = 2;
}

// A piece of B is as wide as a group if it can be, so that each tile of A is read no more often than usual.
void choose_pieces(Blocking& blocking, Index grain) {
  const Index wanted =
      std::max(piece_elements / blocking.step_depth, blocking.streams_a ? blocking.group_cols : 0);
  blocking.piece_lines =
      round_up(std::clamp<Index>(blocking.resident_lines / blocking.threads, 1, wanted), grain);
}

}  // namespace

int useful_threads(Shape shape, int threads) {
  return static_cast<int>(std::clamp<double>(cost_macs(shape) / min_macs_per_thread, 1, threads));
}

std::optional<Shape> choose_own_block(Shape shape, const Geometry& geometry, int threads) {
  threads = useful_threads(shape, threads);
  if (threads == 1 || (cost_macs(shape) > max_apart_macs && !is_shallow(shape.k))) return std::nullopt;
  Shape best;
  double least_cost = std::numeric_limits<double>::infinity();
  for (Index across = 1; across <= threads; ++across) {
    const Shape block{std::min(shape.m, round_up(ceil_div(shape.m, threads / across), geometry.tile_rows)),
                      shape.k, std::min(shape.n, round_up(ceil_div(shape.n, across), chunk_words))};
    const double cost =
        cost_macs(block) + (block.n < shape.n ? static_cast<double>(block.m) * shared_row_cost_macs : 0);
    if (cost < least_cost) {
      least_cost = cost;
      best = block;
    }
  }
  return best;
}

Blocking choose_blocking(Shape shape, const Geometry& geometry, int threads, bool b_is_packed) {
  Blocking blocking;
  blocking.threads = useful_threads(shape, threads);
  blocking.team = blocking.threads == 1 ? 1 : threads;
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
  const Index widest_slice =
      std::clamp(max_slice_words(geometry) / step_words, (blocking.has_few_rows ? 2 : 1) * geometry.tile_cols,
                 max_slice_lines(shape.k));
  choose_units(blocking, widest_slice);
  blocking.group_cols = widest_slice / geometry.tile_cols * geometry.tile_cols;
  choose_tail(blocking);
  choose_pieces(blocking, std::lcm(blocking.resident_grain, geometry.lanes));
  return blocking;
}

}  // namespace xdna_gemm::cpu
