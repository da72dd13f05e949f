#include "backends/exact/exact_engine.hpp"

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/exact/accumulate.hpp"
#include "src/runtime/pool.hpp"
#include "src/runtime/team.hpp"
#include "xdna_gemm/family.hpp"

namespace xdna_gemm::exact {
namespace {

struct ThreadSpace {
  Buffer scratch;
  Buffer sums;  // a piece of C, and the same again for a later slice of K
};

struct Workspace {
  std::vector<ThreadSpace> threads;
  std::size_t bytes() const {
    return threads.empty() ? 0 : threads.size() * (threads[0].scratch.bytes() + threads[0].sums.bytes());
  }
};

class ExactEngine final : public detail::Engine {
 public:
  explicit ExactEngine(const detail::Settings& resolved)
      : Engine(resolved),
        accumulate_(accumulate_for(resolved.target, arithmetic_of(resolved.design))),
        finish_(finish_for(resolved.target)) {
    check_design(resolved.design);
    if (resolved.manifest) chooser_.emplace(*resolved.manifest, resolved.family_selection);
  }

  void multiply(const detail::Product& product) override {
    const detail::Charge charge(tally_.computing);
    const Shape shape = product.shape();
    const Plan plan = plan_cutting_k(shape);
    tally_.count(shape, {round_up(shape.m, plan.padded.m), plan.padded.k, round_up(shape.n, plan.padded.n)});
    // Of a plan's cuts only those of K change any bit, so C is divided to suit the threads instead.
    const Index slice_depth = plan.launches.front().problem.k;
    const Index pieces_across = ceil_div(shape.n, piece.n);
    const Index pieces = ceil_div(shape.m, piece.m) * pieces_across;

    auto space = workspaces_.borrow();
    space->threads.resize(settings.threads);
    for (ThreadSpace& own : space->threads) {
      reserve_scratch(own.scratch);
      own.sums.reserve<float>(2 * piece.m * piece.n);
    }
    std::atomic<Index> next = 0;
    run_team(pieces > 1 ? settings.threads : 1, [&](Teammate self) {
      for (Index index = next++; index < pieces; index = next++) {
        const Range rows = Range{0, shape.m}.from(index / pieces_across * piece.m, piece.m);
        const Range cols = Range{0, shape.n}.from(index % pieces_across * piece.n, piece.n);
        const MatrixView<float> sums = sum_slices(product.a.block(rows.begin, 0, rows.size(), shape.k),
                                                  product.b.block(0, cols.begin, shape.k, cols.size()),
                                                  slice_depth, space->threads[self.index]);
        finish_(sums, rows.begin, cols.begin, product.output);
      }
    });
  }

  Counters counters() const override { return {.npu = tally_.read()}; }
  double padding_flops() const override { return tally_.padding_flops; }
  std::size_t scratch_bytes() const override { return workspaces_.bytes(); }

 private:
  // A plan that cuts K as the NPU would. A design's cuts depend on K alone, but a manifest's stored launches
  // depend on the whole shape and on the family.
  Plan plan_cutting_k(Shape shape) {
    if (!chooser_) return make_plan({1, shape.k, 1}, settings.design);
    const std::scoped_lock lock(chooser_mutex_);
    return make_plan(shape, settings.manifest->families[chooser_->choose(shape)],
                     settings.manifest->toolchain);
  }

  // Each slice is a launch that starts from zero, and the host adds their results in order.
  MatrixView<float> sum_slices(InputView a, InputView b, Index slice_depth, ThreadSpace& own) const {
    const Index count = a.rows() * b.cols();
    float* const total = own.sums.data<float>();
    for (Index k = 0; k < a.cols(); k += slice_depth) {
      const Index depth = std::min(slice_depth, a.cols() - k);
      float* const slice = k == 0 ? total : total + count;
      std::fill_n(slice, count, 0.0F);
      accumulate_(a.block(0, k, a.rows(), depth), b.block(k, 0, depth, b.cols()),
                  row_major(slice, a.rows(), b.cols()), own.scratch);
      if (k > 0) std::transform(total, total + count, slice, total, std::plus());
    }
    return row_major(total, a.rows(), b.cols());
  }

  const Accumulate accumulate_;
  const Finish finish_;
  Pool<Workspace> workspaces_;
  detail::Tally tally_;
  std::mutex chooser_mutex_;
  std::optional<FamilyChooser> chooser_;  // with a manifest
};

}  // namespace

std::shared_ptr<detail::Engine> make_engine(const detail::Settings& settings) {
  return std::make_shared<ExactEngine>(settings);
}

}  // namespace xdna_gemm::exact
