// The hardware's limits are restated here as literals, so that a slip in the planner's own checks shows.
#include "xdna_gemm/plan.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <vector>

#include "tests/plan/designs.hpp"
#include "tests/support/errors.hpp"

namespace xdna_gemm {
namespace {

bool design_fits(const Design& design) {
  const auto [m, k, n] = design.tile;
  return 4 * (m * k + k * n) + design.c_buffers * 4 * m * n + 3328 <= 65536 && 4 * m <= 1023 && k <= 1023;
}

bool transfer_fits(const Transfer& transfer, Shape launch) {
  const auto& [offset, sizes, strides] = transfer.pattern;
  const Index bytes = transfer.operand == Operand::c ? 4 : 2;
  const Index rows = transfer.operand == Operand::b ? launch.k : launch.m;
  const Index cols = transfer.operand == Operand::a ? launch.k : launch.n;
  bool fits = sizes[0] <= 64 && sizes[2] <= 1023 && sizes[3] * bytes <= Index{4} * 1023 && strides[3] == 1 &&
              offset >= 0 && offset * bytes % 4 == 0 && sizes[3] * bytes % 4 == 0;
  Index last = offset + sizes[3] - 1;
  for (std::size_t loop = 0; loop < 3; ++loop) {
    const Index stride_bytes = strides[loop] * bytes;
    last += (sizes[loop] - 1) * strides[loop];
    if (sizes[loop] > 1)
      fits &= stride_bytes <= (4 << 20) && stride_bytes % 4 == 0 && (loop == 0 || stride_bytes > 0);
  }
  return fits && last < rows * cols && rows * cols * bytes <= max_launch_buffer_bytes;
}

// A task holds its descriptor and its place in a queue until its group's token has been awaited.
class Shim {
 public:
  bool issue(const Transfer& transfer, int group_number) {
    if (std::exchange(newest_, group_number) != group_number) groups_.emplace_back();
    int queued = 1;
    for (const auto& group : groups_) {
      if (std::ranges::count(group, transfer.descriptor, &Transfer::descriptor) > 0) return false;
      queued += static_cast<int>(std::ranges::count(group, transfer.operand, &Transfer::operand));
    }
    groups_.back().push_back(transfer);
    return queued <= 4 && transfer.descriptor >= 0 && transfer.descriptor < 16;
  }

  bool await() {
    if (idle()) return false;
    groups_.pop_front();
    return true;
  }

  bool idle() const { return groups_.empty(); }

 private:
  std::deque<std::vector<Transfer>> groups_;
  int newest_ = 0;
};

bool launch_fits(Shape launch, const Design& design) {
  if (launch.m > max_launch_row_blocks * 4 * design.tile.m) return false;
  std::map<int, Shim> shims;
  Index traffic_bytes = 0;
  int groups = 0;
  for (const ScheduleEvent& event : make_schedule(launch, design)) {
    if (const auto* transfer = std::get_if<Transfer>(&event)) {
      if (transfer->operand == Operand::c && transfer->stream == 0) ++groups;
      const int spacing = transfer->operand == Operand::a && design.columns == 8 ? 2 : 1;
      if (!transfer_fits(*transfer, launch) || !shims[spacing * transfer->stream].issue(*transfer, groups))
        return false;
      const auto& sizes = transfer->pattern.sizes;
      traffic_bytes += sizes[0] * sizes[1] * sizes[2] * sizes[3] * element_bytes(transfer->operand);
    } else if (!shims[std::get<Wait>(event).stream].await()) {
      return false;
    }
  }
  return traffic_bytes <= max_launch_traffic_bytes &&
         std::ranges::all_of(shims, [](const auto& shim) { return shim.second.idle(); });
}

// Each launch starts where the last one ended, with K running fastest, and the last ends at the far corner.
bool covers_once(const Plan& plan) {
  Shape next;
  Shape previous;
  for (const Launch& launch : plan.launches) {
    const Shape size = launch.problem;
    if (launch.origin != next) return false;
    if ((next.k > 0 || next.n > 0) && size.m != previous.m) return false;
    if (next.k > 0 && size.n != previous.n) return false;
    previous = size;
    next.k += size.k;
    if (next.k == plan.padded.k) next = {next.m, 0, next.n + size.n};
    if (next.n == plan.padded.n) next = {next.m + size.m, 0, 0};
  }
  return next == Shape{plan.padded.m, 0, 0};
}

Plan checked_plan(Shape problem, const Design& design = {}) {
  INFO(to_string(problem), " on ", to_string(design));
  Plan plan = make_plan(problem, design);
  const auto [m, k, n] = design.tile;
  const Index width = design.columns * n;
  CHECK(plan.padded == Shape{round_up(problem.m, 4 * m), round_up(problem.k, k), round_up(problem.n, width)});
  CHECK(covers_once(plan));
  CHECK(std::ssize(plan.launches) == plan.grid.m * plan.grid.k * plan.grid.n);
  CHECK(plan.split_reason.has_value() == (plan.launches.size() > 1));
  CHECK(launch_fits({4 * m, plan.padded.k, width}, design) == (plan.grid.k == 1));
  if (plan.launches.size() > 1) CHECK(!launch_fits(plan.padded, design));

  const auto kinds = launch_kinds(plan);
  CHECK(kinds.size() <= (plan.grid.k == 1 ? 4 : 8));
  for (const auto& [launch, count] : kinds) {
    const Shape size = launch.problem;
    CHECK(launch_fits(size, design));
    CHECK(count == std::ranges::count(plan.launches, size, &Launch::problem));
    CHECK(launch.tiles == Shape{size.m / m, size.k / k, size.n / n});
    CHECK(launch.runtime_parameters == RuntimeParameters{size.k / k, size.m * size.n / (4 * m * width)});
  }
  return plan;
}

TEST_CASE("random plans keep every limit and cover C once for each K slice") {
  test::Dice dice(1);
  std::set<Shape> ways_cut;
  for (int trial = 0; trial < 1000; ++trial) {
    const Design design = dice.design(5);
    if (!design_fits(design)) {
      CHECK_ERROR(check_design(design), "does not fit");
      continue;
    }
    const bool deep = trial % 4 == 0;
    const Shape problem = deep ? Shape{dice.size(12), dice.between(1, 1 << 23), dice.size(11)}
                               : Shape{dice.size(17), dice.size(15), dice.size(17)};
    const Shape grid = checked_plan(problem, design).grid;
    ways_cut.insert({std::min<Index>(grid.m, 2), std::min<Index>(grid.k, 2), std::min<Index>(grid.n, 2)});
  }
  CHECK(ways_cut.size() == 8);
}

TEST_CASE("2048x4096x11008 keeps its tile and is split") {
  for (const BLayout b_layout : {BLayout::col, BLayout::row}) {
    // 86 column blocks, and the stride of C allows 32 in a launch.
    const Plan plan = checked_plan({2048, 4096, 11008}, {.b_layout = b_layout});
    CHECK(plan.design.tile == Shape{64, 64, 32});
    CHECK(plan.grid == Shape{1, 1, 3});
  }
}

TEST_CASE("a launch is as wide as its height allows") {
  CHECK(checked_plan({256, 64, 8192}).launches.size() == 1);
  CHECK(checked_plan({256, 64, 8193}).launches.size() == 2);
  CHECK(checked_plan({257, 64, 4096}).launches.size() == 1);
  CHECK(checked_plan({768, 64, 4097}).grid == Shape{1, 1, 2});
  CHECK(checked_plan({256, 16384, 256}).launches.size() == 1);
  CHECK(checked_plan({256, 16385, 256}).grid == Shape{1, 1, 2});
}

TEST_CASE("parts are equal where they can be") {
  CHECK(launch_kinds(checked_plan({256, 768, 8448})).size() == 1);
  // Two launches either way, but 33 column blocks do not halve.
  CHECK(checked_plan({512, 64, 4224}).grid == Shape{2, 1, 1});
}

TEST_CASE("ragged sizes are padded and the waste is shown") {
  CHECK(padding_waste(checked_plan({2304, 2304, 2304})) == 0);
  CHECK(padding_waste(checked_plan({64, 64, 64})) == 0.875);
  for (Index rows = 1; rows <= 64; ++rows) {
    CHECK(padding_waste(checked_plan({rows, 768, 768})) == 1 - static_cast<double>(rows) / 256);
  }
}

TEST_CASE("long work is cut into bounded launches") {
  const Plan plan = checked_plan({16384, 4096, 4096});
  CHECK(to_string(plan.split_reason.value_or(Violation{})).find("DMA traffic") != std::string::npos);
  for (const Launch& launch : plan.launches) CHECK(launch.problem.flops() < 1e11);
  CHECK(checked_plan({1, 524288, 1}).grid.k == 1);
  CHECK(checked_plan({1, 524289, 1}).grid.k == 2);
}

TEST_CASE("a size of 0 needs no launch") {
  for (const Shape problem : {Shape{0, 5, 5}, Shape{5, 0, 5}, Shape{5, 5, 0}, Shape{}}) {
    const Plan plan = make_plan(problem);
    CHECK(plan.launches.empty());
    CHECK(padding_waste(plan) == 0);
  }
}

TEST_CASE("the largest sizes are planned or refused") {
  for (const Shape problem :
       {Shape{max_dimension, 1, 1}, Shape{1, max_dimension, 1}, Shape{1, 1, max_dimension}}) {
    const Plan plan = make_plan(problem);
    CHECK(covers_once(plan));
    CHECK(launch_fits(plan.launches.front().problem, plan.design));
  }
  CHECK_ERROR(make_plan({1 << 20, 1 << 20, 1 << 20}), "at most 1048576");
  CHECK_ERROR(make_plan({-1, 1, 1}), "sizes start at 0");
}

}  // namespace
}  // namespace xdna_gemm
