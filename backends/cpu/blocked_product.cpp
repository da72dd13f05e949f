#include "backends/cpu/blocked_product.hpp"

#include <tuple>
#include <type_traits>
#include <utility>

#include "backends/cpu/operand_source.hpp"
#include "backends/cpu/partition.hpp"
#include "backends/cpu/resident_block.hpp"
#include "backends/cpu/step.hpp"
#include "src/runtime/team.hpp"

namespace xdna_gemm::cpu {
namespace {

// The part of the streamed operand that one step reads.
struct Slice {
  Range lines;
  Range depth;
};

// One thread's part in a product. blocking.hpp explains the resident and the streamed operand. `Streamed` is
// a MatrixSource or a StoredSource.
template <class Streamed>
class Worker {
 public:
  Worker(int thread, const MatrixSource& resident, const Streamed& streamed, const Blocking& blocking,
         const ScratchLayout& layout, const StepMultiplier& steps, Workspace& workspace)
      : thread_(thread),
        resident_(resident),
        streamed_(streamed),
        blocking_(blocking),
        layout_(layout),
        steps_(steps),
        space_(workspace),
        own_(workspace.threads[thread]) {}

  void run(Shape shape) const {
    int number = 0;
    int earlier_tasks = 0;
    for_each_span(shape, blocking_, [&](const Box& span) {
      space_.tasks_done.await(earlier_tasks);  // nobody reads the last resident block any more
      earlier_tasks += run_span(span, number++);
    });
  }

 private:
  // From {resident, streamed} to {A's, B's}.
  template <class T>
  std::pair<T, T> as_a_and_b(T resident, T streamed) const {
    return blocking_.streams_a ? std::pair(streamed, resident) : std::pair(resident, streamed);
  }

  // Neighbouring tasks share cache lines and pages, so each thread starts on a run of its own. Taking over
  // what others have left evens out cores of different speeds. Returns the whole team's count of tasks.
  int run_span(const Box& span, int number) const {
    const ResidentBlock block(span, number, resident_, blocking_, layout_, space_);
    int count = 0;
    for (int offset = 0; offset < blocking_.threads; ++offset) {
      const int owner = (thread_ + offset) % blocking_.threads;
      const Run run(span, blocking_, owner);
      std::atomic<int>& taken = space_.threads[owner].tasks_taken;
      for (int seen = taken; seen < (number + 1) * run.size(); seen = taken) {
        if (!taken.compare_exchange_weak(seen, seen + 1)) continue;
        const int task = seen - number * run.size();
        run_task(span, block, run[task], run[task + 1].streamed);
        space_.tasks_done.advance();
      }
      count += run.size();
    }
    return count;
  }

  void run_task(const Box& span, const ResidentBlock& block, const Box& task, Range next_lines) const {
    if (task.empty()) return;
    for (Index k = task.depth.begin; k < task.depth.end; k += blocking_.step_depth) {
      const Box step{task.resident, task.streamed, task.depth.from(k, blocking_.step_depth)};
      const bool is_last = step.depth.end == task.depth.end;
      run_step(span, block, step,
               {is_last ? next_lines : task.streamed,
                task.depth.from(is_last ? task.depth.begin : step.depth.end, blocking_.step_depth)});
    }
  }

  // `next` is what this thread reads afterwards. It has no lines if the run ends here.
  void run_step(const Box& span, const ResidentBlock& block, const Box& box, Slice next) const {
    const Range pieces = block.pieces_of(box.resident);
    const bool has_next = next.lines.size() > 0;
    if constexpr (std::is_same_v<Streamed, StoredSource>) {
      if (blocking_.has_few_rows) {
        for (Index piece = pieces.begin; piece < pieces.end; ++piece) block.pack(piece, box.depth);
        const Packed slice = streamed_.in_place(box.streamed, box.depth);
        return steps_.multiply_stored(step_of(span, block, box, box.resident, slice),
                                      (has_next ? streamed_.in_place(next.lines, next.depth) : slice).words);
      }
    }
    const Packed slice = streamed_.fetch(box.streamed, box.depth, own_.slice.template data<Word>());
    LineWalk next_slice = has_next ? streamed_.memory(next.lines, next.depth) : LineWalk{};
    // Each thread starts at another piece, and requests the memory of the next while it multiplies.
    const auto in_turn = [&](Index i) {
      return pieces.begin + (thread_ * pieces.size() / blocking_.threads + i) % pieces.size();
    };
    if (block.is_packed(pieces, box.depth))
      return steps_.multiply(step_of(span, block, box, box.resident, slice), {next_slice, {}});

    for (Index i = 0; i < pieces.size(); ++i) {
      block.pack(in_turn(i), box.depth);
      const Range whole = block.lines_of(in_turn(i));
      const Range lines{std::max(whole.begin, box.resident.begin), std::min(whole.end, box.resident.end)};
      const LineWalk next_piece = block.unpacked_memory(
          in_turn(i + 1),
          i + 1 < pieces.size() ? box.depth : span.depth.from(box.depth.end, blocking_.step_depth));
      steps_.multiply(step_of(span, block, box, lines, slice),
                      {next_slice.split_off(pieces.size() - i), next_piece});
    }
  }

  // For those `lines` of the box's resident ones. Sums that must outlast the span are the team's, and the
  // others the thread's own.
  Step step_of(const Box& span, const ResidentBlock& block, const Box& box, Range lines, Packed slice) const {
    Step step{.depth = box.depth, .sums_stride = layout_.sums_stride()};
    std::tie(step.rows, step.cols) = as_a_and_b(lines, box.streamed);
    std::tie(step.a, step.b) = as_a_and_b(block.at(lines.begin, box.depth), slice);
    const Box& kept = layout_.has_spans() ? span : box;
    const auto [row, col] =
        as_a_and_b(lines.begin - kept.resident.begin, box.streamed.begin - kept.streamed.begin);
    step.sums = (layout_.has_spans() ? space_.span_sums : own_.sums).template data<float>() +
                (layout_.has_steps() ? row * step.sums_stride + col : 0);
    return step;
  }

  const int thread_;
  const MatrixSource& resident_;
  const Streamed& streamed_;
  const Blocking& blocking_;
  const ScratchLayout& layout_;
  const StepMultiplier& steps_;
  Workspace& space_;
  ThreadSpace& own_;
};

// All allocation happens here, outside the team, where an exception can still reach the caller.
void reserve(Workspace& space, const ScratchLayout& layout, const Blocking& blocking) {
  space.resident.reserve<Word>(layout.resident_words());
  space.span_sums.reserve<float>(layout.span_sums_words());
  const Index pieces = ResidentBlock::piece_count(blocking);
  if (std::ssize(space.piece_stages) < pieces) space.piece_stages = std::vector<Progress>(pieces);
  space.reserve_threads(blocking.threads, layout.slice_words(), layout.own_sums_words());
}

void reset_progress(Workspace& space, const Blocking& blocking) {
  for (Index piece = ResidentBlock::piece_count(blocking); piece-- > 0;) space.piece_stages[piece].reset();
  space.tasks_done.reset();
  for (int thread = 0; thread < blocking.threads; ++thread)
    space.threads[thread].tasks_taken.store(0, std::memory_order_relaxed);
}

void work(int thread, const detail::Product& product, const PackedPanels* panels, const Blocking& blocking,
          const ScratchLayout& layout, const Toolkit& toolkit, Workspace& workspace) {
  const StepMultiplier steps(product, toolkit, blocking.group_cols, layout.has_steps());
  const auto run = [&](const MatrixSource& resident, const auto& streamed) {
    Worker(thread, resident, streamed, blocking, layout, steps, workspace).run(product.shape());
  };
  const auto a = MatrixSource::of_a(product.a, toolkit.packer, layout);
  const auto b = MatrixSource::of_b(product.b, toolkit.packer, layout);
  if (panels != nullptr) {
    run(a, StoredSource(*panels, toolkit.kernels, layout));
  } else if (blocking.streams_a) {
    run(b, a);
  } else {
    run(a, b);
  }
}

}  // namespace

void run_blocked(const detail::Product& product, const PackedPanels* panels, const Blocking& blocking,
                 const Toolkit& toolkit, Workspace& workspace) {
  const ScratchLayout layout(product.shape(), blocking, toolkit.kernels.geometry);
  reserve(workspace, layout, blocking);
  reset_progress(workspace, blocking);
  run_team(blocking.team, [&](Teammate self) {
    if (self.index < blocking.threads)
      work(self.index, product, panels, blocking, layout, toolkit, workspace);
  });
}

void run_apart(const detail::Product& product, Shape block, int team, const Toolkit& toolkit,
               Workspace& workspace) {
  const Shape shape = product.shape();
  const Index across = ceil_div(shape.n, block.n);
  const Index blocks = ceil_div(shape.m, block.m) * across;
  const Blocking blocking = choose_blocking(block, toolkit.kernels.geometry, 1, false);
  const ScratchLayout layout(block, blocking, toolkit.kernels.geometry);
  for (Index i = 0; i < blocks; ++i) {
    if (i == std::ssize(workspace.apart)) workspace.apart.push_back(std::make_unique<Workspace>());
    reserve(*workspace.apart[i], layout, blocking);
  }
  run_team(team, [&](Teammate self) {
    for (Index i = self.index; i < blocks; i += self.team_size) {
      const Range rows = Range{0, shape.m}.from(i / across * block.m, block.m);
      const Range cols = Range{0, shape.n}.from(i % across * block.n, block.n);
      const detail::Product part{product.a.block(rows.begin, 0, rows.size(), shape.k),
                                 product.b.block(0, cols.begin, shape.k, cols.size()),
                                 product.output.block(rows.begin, cols.begin, rows.size(), cols.size())};
      reset_progress(*workspace.apart[i], blocking);
      work(0, part, nullptr, blocking, layout, toolkit, *workspace.apart[i]);
    }
  });
}

}  // namespace xdna_gemm::cpu
