// Streams that are not our schedule: the forms of newer compilers and of other designs' scripts.
#include <doctest/doctest.h>

#include <algorithm>

#include "tests/sim/trial.hpp"
#include "tests/support/errors.hpp"
#include "xdna_gemm/lint.hpp"

namespace xdna_gemm::test {
namespace {

constexpr Design one_column{.tile = {16, 8, 16}, .columns = 1};
constexpr ShimChannel only_a{0, Direction::from_host, 0};
constexpr ShimChannel only_b{0, Direction::from_host, 1};
constexpr ShimChannel only_c{0, Direction::to_host, 0};

// The lint, the learner and the simulator all take it.
Placement check_sound(Trial& trial, Shape launch) {
  CHECK(lint_stream(trial.stream).findings.empty());
  trial.options.placement = learn_placement(assemble_stream(trial.stream), launch, trial.options.design);
  CHECK(trial.fault() == std::nullopt);
  CHECK(trial.wrong_elements() == 0);
  return *trial.options.placement;
}

// One task each of C, A and B for every block of C, with the offset in the patch alone.
struct BlockByBlock : Trial {
  explicit BlockByBlock(Shape shape) : Trial(shape, one_column), launch(shape) {
    stream.ops.resize(12);  // four cores' parameters and locks
    stream.ops.emplace_back(MaskedWriteOp{control_address(only_c), encode_token_id(15), token_id_mask});
  }

  void queue(const ShimChannel& channel, Operand operand, const Pattern& pattern) {
    Descriptor descriptor = make_descriptor(pattern, element_bytes(operand), npu1);
    descriptor.address = 0;
    const DescriptorWords words = encode_descriptor(descriptor);
    const int id = tasks++ % 16;
    stream.ops.emplace_back(BlockWriteOp{descriptor_address(0, id), {words.begin(), words.end()}});
    stream.ops.emplace_back(PatchOp{descriptor_address(0, id, 1), static_cast<std::uint32_t>(operand),
                                    pattern.offset * element_bytes(operand)});
    stream.ops.emplace_back(WriteOp{queue_address(channel), encode_task({id, 1, operand == Operand::c})});
  }

  void queue_block(Index row, Index col) {
    const auto [m, k, n] = launch;
    queue(only_c, Operand::c, {row * 64 * n + col * 16, {1, 1, 64, 16}, {0, 0, n, 1}});
    queue(only_a, Operand::a, {row * 64 * k, {1, k / 8, 64, 8}, {0, 8, k, 1}});
    queue(only_b, Operand::b, {col * 16 * k, {1, k / 8, 16, 8}, {0, 8, k, 1}});
  }

  // As mlir-aie writes it since PR 3734.
  void poll(std::uint32_t status) { stream.ops.emplace_back(OtherOp{{4, 0, status, 0, 0, 1U << 22, 28}}); }
  void wait(std::size_t count) { stream.ops.insert(stream.ops.end(), count, WaitOp{}); }

  Shape launch;
  int tasks = 0;
};

TEST_CASE("five unfinished tasks on a channel are sound") {
  BlockByBlock trial({320, 16, 16});
  for (Index row = 0; row < 5; ++row) trial.queue_block(row, 0);
  trial.wait(5);
  CHECK(check_sound(trial, trial.launch) == default_placement(one_column));
}

TEST_CASE("blocks of C may come in any order") {
  BlockByBlock trial({128, 16, 32});
  for (const auto& [row, col] : {std::pair{1, 1}, {0, 0}, {1, 0}, {0, 1}}) trial.queue_block(row, col);
  trial.wait(4);
  CHECK(check_sound(trial, trial.launch) == default_placement(one_column));
}

TEST_CASE("K must ascend because its order decides the rounding") {
  BlockByBlock trial({64, 16, 16});
  trial.queue(only_c, Operand::c, {0, {1, 1, 64, 16}, {0, 0, 16, 1}});
  for (const Index depth : {8, 0}) {
    trial.queue(only_a, Operand::a, {depth, {1, 1, 64, 8}, {0, 0, 16, 1}});
    trial.queue(only_b, Operand::b, {depth, {1, 1, 16, 8}, {0, 0, 16, 1}});
  }
  trial.wait(1);
  CHECK(trial.fault() == std::nullopt);
  CHECK(trial.wrong_elements() == 0);
  CHECK_ERROR(learn_placement(assemble_stream(trial.stream), trial.launch, one_column),
              "term 0 of C's tile (0, 0) is A's tile (0, 1)");
}

TEST_CASE("polls make room in the queues and free descriptors") {
  const auto nine_blocks = [](std::initializer_list<std::uint32_t> polled) {
    BlockByBlock trial({576, 16, 16});
    for (Index row = 0; row < 9; ++row) {
      for (const std::uint32_t status : polled) trial.poll(status);
      trial.queue_block(row, 0);
    }
    trial.wait(9);
    return trial;
  };
  BlockByBlock guarded = nine_blocks({0x1D220, 0x1D228, 0x1D22C});
  CHECK(to_string(guarded.stream.ops.at(14)) == "poll until shim 0 read 0 queues at most 3 tasks");
  CHECK(check_sound(guarded, guarded.launch) == default_placement(one_column));

  BlockByBlock unguarded = nine_blocks({0x1D228, 0x1D22C});
  CHECK(lint_stream(unguarded.stream).findings.at(0).rule == LintRule::queue_overflow);
  CHECK(unguarded.fault().value().kind == FaultKind::queue_overflow);
}

TEST_CASE("a poll for room that can never come is a hang") {
  BlockByBlock trial({320, 16, 16});
  for (Index row = 0; row < 5; ++row)
    trial.queue(only_a, Operand::a, {row * 1024, {1, 2, 64, 8}, {0, 8, 16, 1}});
  trial.poll(0x1D228);
  CHECK(trial.fault() == Fault{FaultKind::endless_wait, std::ssize(trial.stream.ops) - 1, 0, 0});
}

TEST_CASE("only a poll that bounds a queue is understood") {
  CHECK(as_queue_poll({{4, 0x201D224, 0, 7U << 20}}) == QueuePoll{{1, Direction::to_host, 1}, 0});
  CHECK(as_queue_poll({{4, 0, 0x1D228, 0, 0, 1U << 20, 28}}) == std::nullopt);
  CHECK(as_queue_poll({{4, 0, 0x1D228, 0, 1U << 22, 1U << 22, 28}}) == std::nullopt);
  CHECK(as_queue_poll({{4, 0, 0x1D214, 0, 0, 1U << 22, 28}}) == std::nullopt);
  CHECK(as_queue_poll({{4}}) == std::nullopt);
}

TEST_CASE("cores and shims may lie anywhere under a header that counts only the design's columns") {
  constexpr Design design{.device = npu2, .tile = {16, 8, 16}, .columns = 2};
  constexpr Shape launch{192, 16, 64};
  Placement placement = default_placement(design);
  placement.c[1].column = 7;
  for (const int row : {2, 4}) {
    for (int column = 3; column < 7; ++column) placement.core_tiles.push_back({column, row});
  }
  Trial trial(launch, design, placement);
  trial.stream.header.columns = design.columns;
  CHECK(check_sound(trial, launch) == placement);

  placement.core_tiles[1] = placement.core_tiles[0];
  CHECK_ERROR(check_placement(placement, design), "8 different tiles");
  placement.core_tiles[1].row = 1;
  CHECK_ERROR(check_placement(placement, design), "tile (3, 1) + 0 is no core");
}

}  // namespace
}  // namespace xdna_gemm::test
