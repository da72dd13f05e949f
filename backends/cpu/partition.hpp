// The boxes that a Blocking cuts a product into, and the load that they put on each thread.
#pragma once

#include <vector>

#include "backends/cpu/blocking.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::cpu {

// A box of the product, in the Blocking's terms.
struct Box {
  Range resident;
  Range streamed;
  Range depth;

  bool empty() const { return resident.size() == 0 || streamed.size() == 0; }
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

// One thread's share of a span, as tasks in the order in which they are taken. Some may be empty.
class Run {
 public:
  Run(const Box& span, const Blocking& blocking, int thread)
      : span_(span),
        blocking_(blocking),
        units_(Teammate{thread, blocking.threads}.share(blocking.units())) {}

  // The same in every span.
  int size() const {
    return static_cast<int>(
        units_.size() == 0 ? 0 : units_.size() - 1 + blocking_.tail_slices * blocking_.tail_parts);
  }

  // Past the end it is empty.
  Box operator[](int task) const {
    if (task >= size()) return {};
    const Index unit = std::min(units_.begin + task, units_.end - 1);
    const Box whole = part_of(span_, unit, blocking_.slices, blocking_.resident_parts);
    if (unit < units_.end - 1) return whole;
    return part_of(whole, units_.begin + task - unit, blocking_.tail_slices, blocking_.tail_parts);
  }

 private:
  Box part_of(const Box& box, Index index, Index slices, Index parts) const {
    return {box.resident.part(index / slices, parts, blocking_.resident_grain),
            box.streamed.part(index % slices, slices, blocking_.streamed_grain), box.depth};
  }

  const Box& span_;
  const Blocking& blocking_;
  Range units_;
};

struct Load {
  double busy_share = 0;    // of what the team's cores could have done in the time
  double times_packed = 0;  // for the mean element of A and B; 1 is the least
};

// Deals the tasks as a run would, if each took its multiply-adds and packing over its thread's speed. By
// default they are equal.
Load count_load(Shape shape, const Blocking& blocking, std::vector<double> speeds = {});

}  // namespace xdna_gemm::cpu
