// The boundary between the CPU backend's loops, which are the same everywhere, and its SIMD code.
//
// Packed operands are 32-bit words, each an f32 or a pair of bf16 that are neighbours in K.
//   A is cut into tiles of `tile_rows` rows. A tile is [chunk of K][row][chunk_words]: a single stream.
//   B is cut into panels one vector wide. A panel is [word of K][lanes].
#pragma once

#include <cstdint>

#include "backends/cpu/prefetch.hpp"
#include "src/front/output.hpp"
#include "src/simd/target.hpp"
#include "xdna_gemm/format.hpp"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::cpu {

using Word = std::uint32_t;

// One cache line, and at least one vector on every target.
inline constexpr Index chunk_words = 16;

// The block of sums that stays in registers.
struct Geometry {
  Index tile_rows = 0;
  Index tile_cols = 0;
  Index lanes = 0;
  Index depth_per_word = 0;

  Index words(Index depth) const { return ceil_div(depth, depth_per_word); }
  // The packers write zeros up to here, which completes a block of bfp16.
  Index padded_words(Index depth) const { return words(round_up(depth, 8)); }
  Index tile_words(Index depth) const { return round_up(words(depth), chunk_words) * tile_rows; }

  // The extra chunk keeps panels of a power-of-two depth from sharing cache sets.
  Index panel_words(Index depth) const { return (round_up(words(depth), chunk_words) + chunk_words) * lanes; }
};

// One tile of A times a run of B's panels. Every sum takes its terms in ascending K, one chain from the first
// to the last, so no cut of M, N or K changes a bit of it.
struct Strip {
  const Word* a;
  const Word* b;
  Index panel_words;
  Index rows;
  Index cols;
  Index panels;  // that hold those
  Index depth;
  float* sums;  // row-major, with room for whole panels
  Index sums_stride;
  bool resume;  // add to `sums`, or start from zero

  // If its `c` is set, the sums go on through the linear epilogue to C, whose rows must be contiguous. Those
  // of a whole block go straight from the registers.
  OutputCorner out;

  Requests* requests;

  // In place of those, for `multiply_stored`: where to start in the next slice's first panel, and how
  // many bytes to move on for each line of B that is read.
  Address next_b;
  Address next_b_step;
};

// A few rows of A times a B that is converted in registers, and never stored. The sums take their terms as a
// strip's do.
struct ThinStep {
  const Word* a;  // packed as the panels of a B, so that a vector runs over its rows
  Index panel_words;
  Index rows;
  InputView b;
  float* sums;  // added to; row-major, with room for whole panels both ways
  Index sums_stride;
  float* spare_sums;  // as much room again
};

using PackA = void (*)(InputView a, Word* tiles, Index tile_words);
using PackB = void (*)(InputView b, Word* panels, Index panel_words);
using Multiply = void (*)(const Strip& strip);

struct Kernels {
  Geometry geometry;
  PackA pack_a;
  PackB pack_b;
  Multiply multiply;

  // A PackedMatrix holds bf16 as pairs even where the multiplier wants f32: that halves its size and the time
  // to read it. There, few rows multiply the pairs as they are, and many rows have them widened first.
  Geometry stored_geometry;
  PackB pack_stored;
  Multiply multiply_stored;
  void (*widen)(const Word* pairs, Index pair_words, Word* panel);  // one panel; null if nothing is to widen

  void (*multiply_thin)(const ThinStep& step);
  Index max_thin_rows;  // with more, `multiply` is the faster
};

Kernels kernels_for(CpuTarget target, Format format);

}  // namespace xdna_gemm::cpu
