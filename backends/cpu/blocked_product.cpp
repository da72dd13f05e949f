#include "backends/cpu/blocked_product.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/cpu/packed_panels.hpp"
#include "backends/cpu/partition.hpp"
#include "backends/cpu/prefetch.hpp"
#include "backends/cpu/scratch_layout.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::cpu {
namespace {

// Packed tiles of A or panels of B, `stride` words apart.
struct Packed {
  const Word* words;
  Index stride;
};

// One step of one unit, in the product's own terms, ready to multiply.
struct Step {
  Range rows;
  Range cols;
  Range depth;
  Packed a;
  Packed b;
  float* sums;
  Index sums_stride;
};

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
        finish_(toolkit.finish),
        space_(workspace),
        stored_b_(static_cast<const PackedPanels*>(product.packed_b)),
        widens_(stored_b_ != nullptr && kernels_.widen != nullptr && shape_.m > 2 * geometry_.tile_rows) {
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
      multiply(step, slice_lines(unit_ends ? next_unit.streamed : unit.streamed, next_depth));
    }
  }

  Packed slice(Range lines, Range depth, Word* scratch) const {
    if (stored_b_ == nullptr) return pack(streams_a(), lines, depth, scratch);
    const Packed stored{stored_b_->at(depth.begin, lines.begin), stored_b_->panel_words()};
    if (!widens_) return stored;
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

  void multiply(const Step& step, LineWalk next_slice) const {
    const Multiply multiply_strip =
        stored_b_ != nullptr && !widens_ ? kernels_.multiply_stored : kernels_.multiply;
    const bool finishes = step.depth.end == shape_.k;
    const Output& output = product_.output;
    const Index strips =
        ceil_div(step.rows.size(), geometry_.tile_rows) * ceil_div(step.cols.size(), blocking_.group_cols);
    const Index lines_per_strip = ceil_div(next_slice.lines(), strips);
    PrefetchList prefetch;

    for (Index col = 0; col < step.cols.size(); col += blocking_.group_cols) {
      const Index width = std::min(blocking_.group_cols, step.cols.size() - col);
      const bool may_fuse =
          finishes && output.is_linear() && output.c.col_stride == 1 && width % geometry_.tile_cols == 0;
      Strip strip{.a = step.a.words,
                  .b = step.b.words + col / geometry_.lanes * step.b.stride,
                  .panel_words = step.b.stride,
                  .panels = ceil_div(width, geometry_.lanes),
                  .depth = step.depth.size(),
                  .sums_stride = step.sums_stride,
                  .resume = step.depth.begin > 0,
                  .prefetch = prefetch.begin()};
      for (Index row = 0; row < step.rows.size(); row += geometry_.tile_rows, strip.a += step.a.stride) {
        const Index c_row = step.rows.begin + row;
        const Index c_col = step.cols.begin + col;
        strip.rows = std::min(geometry_.tile_rows, step.rows.size() - row);
        strip.sums = layout_.has_steps() ? step.sums + row * step.sums_stride + col : step.sums;

        const bool fused = may_fuse && strip.rows == geometry_.tile_rows;
        strip.out = fused ? output.corner(c_row, c_col) : OutputCorner{};

        prefetch.clear();
        if (finishes && !fused)
          prefetch.add_output(output, {c_row, c_row + strip.rows}, {c_col, c_col + width});
        prefetch.add(next_slice, lines_per_strip);
        // A resident tile comes from the L3 cache, too slowly for the first block that reads it.
        if (!streams_a()) prefetch.add_run(strip.a + step.a.stride, step.a.stride);
        strip.prefetch_end = prefetch.end();

        multiply_strip(strip);
        if (finishes && !fused)
          finish_({strip.sums, strip.rows, width, step.sums_stride, 1}, c_row, c_col, output);
      }
    }
  }

  const detail::Product& product_;
  const Shape shape_;
  const Blocking& blocking_;
  const Packer& packer_;
  const Kernels& kernels_;
  const Geometry geometry_;
  const ScratchLayout layout_;
  const Finish finish_;
  Workspace& space_;
  const PackedPanels* const stored_b_;
  const bool widens_;
};

}  // namespace

void run_blocked(const detail::Product& product, const Blocking& blocking, const Toolkit& toolkit,
                 Workspace& workspace) {
  const BlockedProduct blocked(product, blocking, toolkit, workspace);
  run_team(blocking.threads, [&](Teammate self) { blocked.run(self); });
}

}  // namespace xdna_gemm::cpu
