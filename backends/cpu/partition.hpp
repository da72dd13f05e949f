// The boxes that a Blocking cuts a product into, and the load that they put on each thread.
#pragma once

#include "backends/cpu/blocking.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::cpu {

// A box of the product, in the Blocking's terms.
struct Box {
  Range resident;
  Range streamed;
  Range depth;
};

// A span is one resident block with all that streams past it. The team takes them in turn, together.
template <class Visitor>
void for_each_span(Shape shape, const Blocking& blocking, const Visitor& visit) {
  const Range resident{0, blocking.streams_a ? shape.n : shape.m};
  const Range streamed{0, blocking.streams_a ? shape.m : shape.n};
  const Range depth{0, shape.k};
  for (Index r = 0; r < resident.end; r += blocking.resident_lines) {
    for (Index s = 0; s < streamed.end; s += blocking.sweep_lines) {
      for (Index k = 0; k < depth.end; k += blocking.span_depth) {
        visit(Box{resident.from(r, blocking.resident_lines), streamed.from(s, blocking.sweep_lines),
                  depth.from(k, blocking.span_depth)});
      }
    }
  }
}

inline Box unit_of(const Box& span, const Blocking& blocking, Index unit) {
  return {span.resident.part(unit / blocking.slices, blocking.resident_parts, blocking.resident_grain),
          span.streamed.part(unit % blocking.slices, blocking.slices, blocking.streamed_grain), span.depth};
}

struct Load {
  double busy_share = 0;    // of the team's time, at equal speeds and if no thread takes over another's units
  double times_packed = 0;  // for the mean element of A and B; 1 is the least
};

Load count_load(Shape shape, const Blocking& blocking);

}  // namespace xdna_gemm::cpu
