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

// Up to here a product with a PackedMatrix waits mostly on memory, and reads the matrix as it is stored.
constexpr Index few_rows = 16;

// A resident block this small (128 KiB) stays in the L2 cache.
constexpr Index near_resident_words = 32 << 10;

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
        has_few_rows_(stored_b_ != nullptr && shape_.m <= few_rows) {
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
      if (has_few_rows_) {
        multiply_stored(
            step, next_lines.size() > 0 ? stored_b_->at(next_depth.begin, next_lines.begin) : step.b.words);
      } else {
        multiply(step, slice_lines(next_lines, next_depth), own.prefetch);
      }
    }
  }

  Packed slice(Range lines, Range depth, Word* scratch) const {
    if (stored_b_ == nullptr) return pack(streams_a(), lines, depth, scratch);
    const Packed stored{stored_b_->at(depth.begin, lines.begin), stored_b_->panel_words()};
    if (has_few_rows_ || kernels_.widen == nullptr) return stored;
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

  void multiply(const Step& step, LineWalk next_slice, PrefetchList& prefetch) const {
    const Index strips =
        ceil_div(step.rows.size(), geometry_.tile_rows) * ceil_div(step.cols.size(), blocking_.group_cols);
    const Index lines_per_strip = ceil_div(next_slice.lines(), strips);
    // A resident tile comes from the L3 cache, too slowly for the first block that reads it.
    const bool fetches_a = !streams_a() && layout_.resident_words() > near_resident_words;
    for_each_strip(step, [&](Strip& strip, Range rows, Range cols) {
      prefetch.clear();
      if (finishes(step) && strip.out.c == nullptr) prefetch.add_output(product_.output, rows, cols);
      prefetch.add(next_slice, lines_per_strip);
      if (fetches_a) prefetch.add_run(strip.a + step.a.stride, step.a.stride);
      strip.prefetch = prefetch.begin();
      strip.prefetch_end = prefetch.end();
      kernels_.multiply(strip);
    });
  }

  // Each tile of A requests its own part of every panel of the next slice.
  void multiply_stored(const Step& step, const Word* next_slice) const {
    const Index line_step = ceil_div(cache_line_bytes, ceil_div(shape_.m, geometry_.tile_rows));
    const Index panel_lines =
        kernels_.stored_geometry.words(step.depth.size()) * geometry_.lanes / chunk_words;
    for_each_strip(step, [&](Strip& strip, Range rows, Range /*cols*/) {
      strip.next_b = reinterpret_cast<Address>(next_slice) + (strip.b - step.b.words) * sizeof(Word) +
                     rows.begin / geometry_.tile_rows * panel_lines * line_step;
      strip.next_b_step = line_step;
      kernels_.multiply_stored(strip);
    });
  }

  bool finishes(const Step& step) const { return step.depth.end == shape_.k; }

  // Calls multiply_strip(strip, C's rows, C's columns), and applies the epilogue wherever the kernel cannot.
  template <class Visitor>
  void for_each_strip(const Step& step, const Visitor& multiply_strip) const {
    const Output& output = product_.output;
    const bool may_fuse = finishes(step) && output.is_linear() && output.c.col_stride == 1;
    for (Index c_col = step.cols.begin; c_col < step.cols.end; c_col += blocking_.group_cols) {
      const Range cols = step.cols.from(c_col, blocking_.group_cols);
      const Index col = c_col - step.cols.begin;
      Strip strip{.a = step.a.words,
                  .b = step.b.words + col / geometry_.lanes * step.b.stride,
                  .panel_words = step.b.stride,
                  .panels = ceil_div(cols.size(), geometry_.lanes),
                  .depth = step.depth.size(),
                  .sums_stride = step.sums_stride,
                  .resume = step.depth.begin > 0};
      for (Index c_row = step.rows.begin; c_row < step.rows.end; c_row += geometry_.tile_rows) {
        const Range rows = step.rows.from(c_row, geometry_.tile_rows);
        const bool fused =
            may_fuse && rows.size() == geometry_.tile_rows && cols.size() == strip.panels * geometry_.lanes;
        strip.rows = rows.size();
        strip.sums =
            step.sums + (layout_.has_steps() ? (c_row - step.rows.begin) * step.sums_stride + col : 0);
        strip.out = fused ? output.corner(c_row, c_col) : OutputCorner{};
        multiply_strip(strip, rows, cols);
        if (finishes(step) && !fused)
          finish_({strip.sums, rows.size(), cols.size(), step.sums_stride, 1}, c_row, c_col, output);
        strip.a += step.a.stride;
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
  const bool has_few_rows_;
};

}  // namespace

void run_blocked(const detail::Product& product, const Blocking& blocking, const Toolkit& toolkit,
                 Workspace& workspace) {
  const BlockedProduct blocked(product, blocking, toolkit, workspace);
  run_team(blocking.threads, [&](Teammate self) { blocked.run(self); });
}

}  // namespace xdna_gemm::cpu
