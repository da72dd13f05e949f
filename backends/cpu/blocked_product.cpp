#include "backends/cpu/blocked_product.hpp"

#include <numeric>
#include <tuple>
#include <type_traits>
#include <utility>

#include "backends/cpu/operand_source.hpp"
#include "backends/cpu/partition.hpp"
#include "backends/cpu/step.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::cpu {
namespace {

// The part of the streamed operand that one step reads.
struct Slice {
  Range lines;
  Range depth;
};

// blocking.hpp explains the resident and the streamed operand. `Streamed` is a MatrixSource or a
// StoredSource.
template <class Streamed>
class BlockedProduct {
 public:
  BlockedProduct(Shape shape, const MatrixSource& resident, const Streamed& streamed,
                 const Blocking& blocking, const ScratchLayout& layout, const StepMultiplier& steps,
                 Index lanes, Workspace& workspace)
      : shape_(shape),
        resident_(resident),
        streamed_(streamed),
        blocking_(blocking),
        layout_(layout),
        steps_(steps),
        packing_grain_(std::lcm(blocking.resident_grain, lanes)),
        space_(workspace) {}

  void run(Teammate self) const {
    bool first = true;
    for_each_span(shape_, blocking_, [&](const Box& span) {
      if (!std::exchange(first, false))
        self.wait_for_team();  // nobody reads the last resident block any more
      run_span(self, span);
    });
  }

 private:
  // From {resident, streamed} to {A's, B's}.
  template <class T>
  std::pair<T, T> as_a_and_b(T resident, T streamed) const {
    return blocking_.streams_a ? std::pair(streamed, resident) : std::pair(resident, streamed);
  }

  Word* resident_at(const Box& span, Index line, Index depth) const {
    return space_.resident.data<Word>() +
           layout_.resident_offset(line - span.resident.begin, depth - span.depth.begin);
  }

  void pack_resident(Teammate self, const Box& span) const {
    const Range lines = span.resident.part(self.index, self.team_size, packing_grain_);
    if (lines.size() == 0) return;
    for (Index k = span.depth.begin; k < span.depth.end; k += blocking_.step_depth)
      resident_.fetch(lines, span.depth.from(k, blocking_.step_depth), resident_at(span, lines.begin, k));
  }

  void run_span(Teammate self, const Box& span) const {
    pack_resident(self, span);
    ThreadSpace& own = space_.threads[self.index];
    const Range share = self.share(blocking_.units());
    own.next_unit.store(share.begin, std::memory_order_relaxed);
    own.end_unit = share.end;
    self.wait_for_team();

    // Neighbouring units share cache lines and pages, so each thread starts on a run of its own. Taking over
    // what others have left evens out cores of different speeds.
    for (int offset = 0; offset < self.team_size; ++offset) {
      ThreadSpace& owner = space_.threads[(self.index + offset) % self.team_size];
      for (Index unit = 0;
           (unit = owner.next_unit.fetch_add(1, std::memory_order_relaxed)) < owner.end_unit;) {
        const Box next = unit + 1 < owner.end_unit ? unit_of(span, blocking_, unit + 1) : Box{};
        run_unit(span, unit_of(span, blocking_, unit), next, own);
      }
    }
  }

  // Sums that must outlast the span are the team's, and the others the thread's own.
  float* sums_of(const Box& span, const Box& unit, ThreadSpace& own) const {
    if (!layout_.has_spans()) return own.sums.data<float>();
    const auto [row, col] =
        as_a_and_b(unit.resident.begin - span.resident.begin, unit.streamed.begin - span.streamed.begin);
    return space_.span_sums.data<float>() + row * layout_.sums_stride() + col;
  }

  // What this thread reads after `slice`. It has no lines if the thread's own work ends there.
  Slice following(Slice slice, const Box& unit, const Box& next_unit) const {
    if (slice.depth.end < unit.depth.end)
      return {slice.lines, unit.depth.from(slice.depth.end, blocking_.step_depth)};
    return {next_unit.streamed, unit.depth.from(unit.depth.begin, blocking_.step_depth)};
  }

  void run_unit(const Box& span, const Box& unit, const Box& next_unit, ThreadSpace& own) const {
    if (unit.resident.size() == 0 || unit.streamed.size() == 0) return;
    Step step{.sums = sums_of(span, unit, own), .sums_stride = layout_.sums_stride()};
    std::tie(step.rows, step.cols) = as_a_and_b(unit.resident, unit.streamed);
    for (Index k = unit.depth.begin; k < unit.depth.end; k += blocking_.step_depth) {
      step.depth = unit.depth.from(k, blocking_.step_depth);
      const Slice slice{unit.streamed, step.depth};
      const Packed resident{resident_at(span, unit.resident.begin, k), resident_.stride()};
      run_step(step, resident, slice, following(slice, unit, next_unit), own);
    }
  }

  void run_step(Step& step, Packed resident, Slice slice, Slice next, ThreadSpace& own) const {
    const bool has_next = next.lines.size() > 0;
    if constexpr (std::is_same_v<Streamed, StoredSource>) {
      if (blocking_.has_few_rows) {
        step.a = resident;
        step.b = streamed_.in_place(slice.lines, slice.depth);
        return steps_.multiply_stored(step,
                                      (has_next ? streamed_.in_place(next.lines, next.depth) : step.b).words);
      }
    }
    std::tie(step.a, step.b) =
        as_a_and_b(resident, streamed_.fetch(slice.lines, slice.depth, own.slice.data<Word>()));
    steps_.multiply(step, has_next ? streamed_.memory(next.lines, next.depth) : LineWalk{}, own.prefetch);
  }

  const Shape shape_;
  const MatrixSource& resident_;
  const Streamed& streamed_;
  const Blocking& blocking_;
  const ScratchLayout& layout_;
  const StepMultiplier& steps_;
  const Index packing_grain_;
  Workspace& space_;
};

// All allocation happens here, where an exception can still reach the caller.
void reserve(Workspace& space, const ScratchLayout& layout, int threads) {
  space.resident.reserve<Word>(layout.resident_words());
  space.span_sums.reserve<float>(layout.span_sums_words());
  while (std::ssize(space.threads) < threads) space.threads.emplace_back();
  for (int thread = 0; thread < threads; ++thread) {
    space.threads[thread].slice.reserve<Word>(layout.slice_words());
    space.threads[thread].sums.reserve<float>(layout.own_sums_words());
  }
}

}  // namespace

void run_blocked(const detail::Product& product, const Blocking& blocking, const Toolkit& toolkit,
                 Workspace& workspace) {
  const Geometry& geometry = toolkit.kernels.geometry;
  const ScratchLayout layout(product.shape(), blocking, geometry);
  const StepMultiplier steps(product, blocking, layout, toolkit);
  reserve(workspace, layout, blocking.threads);
  const auto run = [&](const MatrixSource& resident, const auto& streamed) {
    const BlockedProduct loops(product.shape(), resident, streamed, blocking, layout, steps, geometry.lanes,
                               workspace);
    run_team(blocking.threads, [&](Teammate self) { loops.run(self); });
  };

  const auto a = MatrixSource::of_a(product.a, toolkit.packer, layout);
  const auto b = MatrixSource::of_b(product.b, toolkit.packer, layout);
  if (product.packed_b != nullptr) {
    run(a, StoredSource(static_cast<const PackedPanels&>(*product.packed_b), toolkit.kernels, layout));
  } else if (blocking.streams_a) {
    run(b, a);
  } else {
    run(a, b);
  }
}

}  // namespace xdna_gemm::cpu
