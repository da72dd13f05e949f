#include "backends/cpu/blocked_product.hpp"

#include <numeric>
#include <utility>

#include "backends/cpu/packed_panels.hpp"
#include "backends/cpu/partition.hpp"
#include "backends/cpu/step.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::cpu {
namespace {

class BlockedProduct {
 public:
  BlockedProduct(const detail::Product& product, const Blocking& blocking, const Toolkit& toolkit,
                 Workspace& workspace)
      : product_(product),
        shape_(product.shape()),
        blocking_(blocking),
        packer_(toolkit.packer),
        kernels_(toolkit.kernels),
        geometry_(kernels_.geometry),
        layout_(shape_, blocking, geometry_),
        steps_(product, blocking, layout_, toolkit),
        space_(workspace),
        stored_b_(static_cast<const PackedPanels*>(product.packed_b)) {
    reserve();
  }

  void run(Teammate self) const {
    bool first = true;
    for_each_span(shape_, blocking_, [&](const Box& span) {
      if (!std::exchange(first, false))
        self.wait_for_team();  // nobody reads the last resident block any more
      run_span(self, span);
    });
  }

 private:
  bool streams_a() const { return blocking_.streams_a; }
  Index stride(bool of_a) const { return layout_.packed_stride(of_a); }

  // All allocation happens here, where an exception can still reach the caller.
  void reserve() {
    space_.resident.reserve<Word>(layout_.resident_words());
    space_.span_sums.reserve<float>(layout_.span_sums_words());
    while (std::ssize(space_.threads) < blocking_.threads) space_.threads.emplace_back();
    for (int thread = 0; thread < blocking_.threads; ++thread) {
      space_.threads[thread].slice.reserve<Word>(layout_.slice_words());
      space_.threads[thread].sums.reserve<float>(layout_.own_sums_words());
    }
  }

  InputView source(bool of_a, Range lines, Range depth) const {
    return of_a ? product_.a.block(lines.begin, depth.begin, lines.size(), depth.size())
                : product_.b.block(depth.begin, lines.begin, depth.size(), lines.size());
  }

  Packed pack(bool of_a, Range lines, Range depth, Word* to) const {
    (packer_.*(of_a ? &Packer::pack_a : &Packer::pack_b))(source(of_a, lines, depth), to, stride(of_a));
    return {to, stride(of_a)};
  }

  Word* resident_at(const Box& span, Index line, Index depth) const {
    return space_.resident.data<Word>() +
           layout_.resident_offset(line - span.resident.begin, depth - span.depth.begin);
  }

  void run_span(Teammate self, const Box& span) const {
    const Index grain = std::lcm(blocking_.resident_grain, geometry_.lanes);
    const Range lines = span.resident.part(self.index, self.team_size, grain);
    for (Index k = span.depth.begin; k < span.depth.end && lines.size() > 0; k += blocking_.step_depth) {
      pack(!streams_a(), lines, span.depth.from(k, blocking_.step_depth), resident_at(span, lines.begin, k));
    }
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

  void run_unit(const Box& span, const Box& unit, const Box& next_unit, ThreadSpace& own) const {
    if (unit.resident.size() == 0 || unit.streamed.size() == 0) return;
    Step step{.rows = streams_a() ? unit.streamed : unit.resident,
              .cols = streams_a() ? unit.resident : unit.streamed,
              .sums = own.sums.data<float>(),
              .sums_stride = layout_.sums_stride()};
    if (layout_.has_spans()) {
      const Index row = step.rows.begin - (streams_a() ? span.streamed : span.resident).begin;
      const Index col = step.cols.begin - (streams_a() ? span.resident : span.streamed).begin;
      step.sums = space_.span_sums.data<float>() + row * step.sums_stride + col;
    }
    for (Index k = unit.depth.begin; k < unit.depth.end; k += blocking_.step_depth) {
      step.depth = unit.depth.from(k, blocking_.step_depth);
      (streams_a() ? step.b : step.a) =
          Packed{resident_at(span, unit.resident.begin, k), stride(!streams_a())};
      (streams_a() ? step.a : step.b) = slice(unit.streamed, step.depth, own.slice.data<Word>());
      const bool unit_ends = step.depth.end == unit.depth.end;
      const Range next_depth =
          unit.depth.from(unit_ends ? unit.depth.begin : step.depth.end, blocking_.step_depth);
      const Range next_lines = unit_ends ? next_unit.streamed : unit.streamed;
      if (blocking_.has_few_rows) {
        const bool is_last = next_lines.size() == 0;
        steps_.multiply_stored(step,
                               is_last ? step.b.words : stored_b_->at(next_depth.begin, next_lines.begin));
      } else {
        steps_.multiply(step, slice_lines(next_lines, next_depth), own.prefetch);
      }
    }
  }

  Packed slice(Range lines, Range depth, Word* scratch) const {
    if (stored_b_ == nullptr) return pack(streams_a(), lines, depth, scratch);
    const Packed stored{stored_b_->at(depth.begin, lines.begin), stored_b_->panel_words()};
    if (blocking_.has_few_rows || kernels_.widen == nullptr) return stored;
    for (Index panel = 0; panel < ceil_div(lines.size(), geometry_.lanes); ++panel) {
      kernels_.widen(stored.words + panel * stored.stride, kernels_.stored_geometry.words(depth.size()),
                     scratch + panel * stride(false));
    }
    return {scratch, stride(false)};
  }

  // The memory that slice() will read.
  LineWalk slice_lines(Range lines, Range depth) const {
    if (lines.size() == 0) return {};
    if (stored_b_ == nullptr) return LineWalk::over(source(streams_a(), lines, depth));
    constexpr Index word_bytes = sizeof(Word);
    return {stored_b_->at(depth.begin, lines.begin), ceil_div(lines.size(), geometry_.lanes),
            kernels_.stored_geometry.words(depth.size()) * geometry_.lanes * word_bytes,
            stored_b_->panel_words() * word_bytes};
  }

  const detail::Product& product_;
  const Shape shape_;
  const Blocking& blocking_;
  const Packer& packer_;
  const Kernels& kernels_;
  const Geometry geometry_;
  const ScratchLayout layout_;
  const StepMultiplier steps_;
  Workspace& space_;
  const PackedPanels* const stored_b_;
};

}  // namespace

void run_blocked(const detail::Product& product, const Blocking& blocking, const Toolkit& toolkit,
                 Workspace& workspace) {
  const BlockedProduct blocked(product, blocking, toolkit, workspace);
  run_team(blocking.threads, [&](Teammate self) { blocked.run(self); });
}

}  // namespace xdna_gemm::cpu
