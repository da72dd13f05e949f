// How data moves in one launch, between the host's buffers (layout.hpp) and the cores.
//
// The core in row y and column x computes C tile (core_rows i + y, columns j + x) for each block (i, j), over
// ascending K. The plain dataflow takes the blocks in row-major order, and the fused one in column-major
// order. A tiles are broadcast along a row and B tiles along a column, and a column's C tiles are stacked in
// its memory tile.
//
// These functions describe any geometry, legal or not. limits.hpp says whether a device can run it.
#pragma once

#include <array>
#include <variant>
#include <vector>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// Four nested loops over a buffer, in elements and outermost first: repeats, tiles, runs, and one run.
struct Pattern {
  Index offset = 0;
  std::array<Index, 4> sizes{1, 1, 1, 1};
  std::array<Index, 4> strides{0, 0, 0, 1};
  friend bool operator==(const Pattern&, const Pattern&) = default;
};

// A task for a shim. A transfer of C raises a token when it ends; the others raise none.
struct Transfer {
  Operand operand = Operand::a;
  int stream = 0;      // the column for B and C; the group of core rows for A
  int descriptor = 0;  // its id under default_placement(); other placements need their own ids
  Pattern pattern;     // over the launch's own buffer, in its layout's units
  friend bool operator==(const Transfer&, const Transfer&) = default;
};

// Blocks until the oldest unawaited transfer of this C stream has ended.
struct Wait {
  int stream = 0;
  friend bool operator==(const Wait&, const Wait&) = default;
};

// Sets a memory tile to pass one stream of B through a ring of slots. A slot is filled, is drained to the
// cores `uses` times, and may then be filled again. Only the fused dataflow has these.
struct SlotTasks {
  static constexpr int slots = 8;

  int stream = 0;
  Index ring_words = 0;
  Index uses = 1;    // over 1, B is resident
  Index fills = 0;   // turns of the whole ring
  Index drains = 0;  // likewise

  // Where a slot starts in the ring, and so where the one before it ends.
  constexpr Index first_word(int slot) const { return ring_words * slot / slots; }
  friend bool operator==(const SlotTasks&, const SlotTasks&) = default;
};

// The cores get their parameters just before the first transfer of C.
using ScheduleEvent = std::variant<Transfer, Wait, SlotTasks>;
using Schedule = std::vector<ScheduleEvent>;

// How many times design.block() goes into a launch along M, K and N. Throws unless each is whole and
// positive.
XDNA_GEMM_API Shape count_blocks(Shape launch, const Design& design);

// A launch's transfers and waits, in issue order. Throws past max_launch_row_blocks (limits.hpp).
XDNA_GEMM_API Schedule make_schedule(Shape launch, const Design& design);

// How a memory tile reads one tile as it passes it on: A and B from plain order into the kernel's sub-tiles
// (subtile.hpp), and C from sub-tiles back into plain order.
XDNA_GEMM_API Pattern memory_tile_pattern(Operand operand, const Design& design);

}  // namespace xdna_gemm
