// How a product is cut up for the caches and the threads: a plain value, from a pure function.
//
// Call A's rows and B's columns lines. The operand with fewer lines is *resident*: the team packs a block of
// it once, piece by piece as it is first needed, and it stays in the L3 cache. The other is *streamed*: each
// thread packs a slice at a time into its own L2 cache, and multiplies it by the resident block while it
// prefetches its next slice.
#pragma once

#include <optional>

#include "backends/cpu/kernels.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm::cpu {

// Packing one element takes about as long as this many multiply-adds in the register block.
inline constexpr Index pack_cost_macs = 12;

struct Blocking {
  int threads = 1;  // that work
  int team = 1;     // that wake: OpenMP would end the threads that a smaller team leaves out
  bool streams_a = false;
  bool has_few_rows = false;  // against a PackedMatrix, which is then read as it is stored
  Index resident_grain = 0;   // the lines of one register block
  Index streamed_grain = 0;

  Index resident_lines = 0;  // in a block
  Index span_depth = 0;      // of K in a block: all of it, unless that would not fit
  Index sweep_lines = 0;     // streamed past a block: all of them, unless sums must be kept between spans

  // A unit of work is one slice times one part of the resident block, over a span.
  Index slice_lines = 0;  // at most
  Index slices = 0;       // in a sweep
  Index resident_parts = 1;

  // A thread's last unit is dealt in this many tasks, so that the team ends together.
  Index tail_slices = 1;
  Index tail_parts = 1;

  Index piece_lines = 0;  // of the resident block, that are packed at a time
  Index step_depth = 0;   // of K in a packed slice
  Index group_cols = 0;   // of B that a tile of A meets while it is in the L1 cache

  Index units() const { return slices * resident_parts; }
};

// Of `threads`, as many as the product has work for.
int useful_threads(Shape shape, int threads);

// A short or shallow product goes faster if the threads share nothing: each takes one block of C, and packs
// all that it needs. This is the product of one block, of which at most `threads` cover C.
std::optional<Shape> choose_own_block(Shape shape, const Geometry& geometry, int threads);

// `b_is_packed` says that B is a PackedMatrix, which is always the streamed operand.
Blocking choose_blocking(Shape shape, const Geometry& geometry, int threads, bool b_is_packed);

}  // namespace xdna_gemm::cpu
