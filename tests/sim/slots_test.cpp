// The memory tiles' tasks and locks: each fault as the simulator and the lint see it, and what outlasts a
// run.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "tests/sim/trial.hpp"
#include "tests/support/errors.hpp"
#include "xdna_gemm/lint.hpp"

namespace xdna_gemm::test {
namespace {

// The default placement's, in the memory tile that the tests damage.
constexpr MemoryChannel fill_channel{1, true, 5};
constexpr MemoryChannel drain_channel{1, false, 4};
constexpr int first_fill = 40;
constexpr int first_drain = 16;
constexpr int first_free_lock = 48;
constexpr int first_full_lock = 56;

constexpr Shape two_panels{512, 128, 512};  // each is filled once and drained twice
constexpr Shape one_panel{256, 128, 256};

Index push_op(const Trial& trial, const MemoryChannel& channel) {
  return trial.ops_at(memory_queue_address(channel)).at(0);
}

Index free_lock_op(const Trial& trial) { return trial.ops_at(memory_lock_address(1, first_free_lock)).at(0); }

// Edits a descriptor, and the write of its address that follows it.
void edit_slot(Trial& trial, int id, const auto& edit) {
  const Index at = trial.ops_at(memory_descriptor_address(1, id)).at(0);
  std::vector<std::uint32_t>& values = trial.op<BlockWriteOp>(at).values;
  std::uint32_t& address = trial.op<MaskedWriteOp>(at + 1).value;
  DescriptorWords words{};
  std::ranges::copy(values, words.begin());
  words[1] = (words[1] & ~memory_address_mask) | address;
  MemoryDescriptor descriptor = decode_memory_descriptor(words);
  edit(descriptor);
  words = encode_memory_descriptor(descriptor);
  values.assign(words.begin(), words.end());
  address = words[1] & memory_address_mask;
}

void erase_ops(Trial& trial, std::uint32_t address) {
  while (!trial.ops_at(address).empty()) trial.erase(trial.ops_at(address).front());
}

Placement learn(const Trial& trial, Shape launch) {
  return learn_placement(assemble_stream(trial.stream), launch, fused_design);
}

TEST_CASE("each fault of a memory tile is found and blamed on its op") {
  static const Trial sound(two_panels, fused_design);
  REQUIRE(lint_stream(sound.stream).findings.empty());
  Trial trial = sound;
  const Index fills = push_op(trial, fill_channel);
  const Index drains = push_op(trial, drain_channel);
  const Index set_lock = free_lock_op(trial);
  // The lint has no finding where only the xclbin or the cores' needs could show the fault.
  const auto check = [&](FaultKind kind, Index op, std::optional<LintRule> rule) {
    CHECK(trial.fault() == Fault{kind, op, 1, 1});
    const std::vector<Finding> findings = lint_stream(trial.stream).findings;
    CHECK((findings.empty() ? std::nullopt : std::optional(findings.front().rule)) == rule);
    CHECK_ERROR(learn(trial, two_panels), "this is not a stream for");
  };

  SUBCASE("a free lock that is never set") {
    trial.erase(set_lock);
    check(FaultKind::endless_wait, trial.waits().front(), LintRule::stalled_task);
  }
  SUBCASE("a turn of drains too few") {
    trial.op<WriteOp>(drains).value = encode_memory_task({first_drain, 3});
    check(FaultKind::endless_wait, trial.waits().front(), std::nullopt);
  }
  SUBCASE("a turn of drains too many") {
    trial.op<WriteOp>(drains).value = encode_memory_task({first_drain, 5});
    check(FaultKind::data_left_over, drains, LintRule::stalled_task);
  }
  SUBCASE("two turns of fills too many") {
    trial.op<WriteOp>(fills).value = encode_memory_task({first_fill, 4});
    check(FaultKind::data_left_over, fills, LintRule::stalled_task);
  }
  SUBCASE("a chain that is a ring") {
    edit_slot(trial, first_fill + 7, [](MemoryDescriptor& slot) { slot.next = first_fill; });
    check(FaultKind::data_left_over, fills, std::nullopt);
  }
  SUBCASE("a lock set past six bits") {
    trial.op<WriteOp>(set_lock).value = 64;
    check(FaultKind::lock_overflow, set_lock, LintRule::lock_overflow);
  }
  SUBCASE("a lock released past six bits") {
    edit_slot(trial, first_fill, [](MemoryDescriptor& slot) { slot.release.value().count = 63; });
    check(FaultKind::lock_overflow, fills, LintRule::lock_overflow);
  }
  SUBCASE("a slot that may be filled twice over") {
    for (Index slot = 0; slot < SlotTasks::slots; ++slot) trial.op<WriteOp>(set_lock + slot).value = 4;
    check(FaultKind::slot_race, drains, LintRule::slot_race);
  }
  SUBCASE("a slot that may be drained before it is filled") {
    trial.insert(set_lock, WriteOp{memory_lock_address(1, first_full_lock), 1});
    check(FaultKind::slot_race, drains + 1, LintRule::slot_race);
  }
  SUBCASE("a lock set while it is in use") {
    trial.insert(drains + 1, trial.op<WriteOp>(set_lock));
    check(FaultKind::slot_race, drains + 1, LintRule::slot_race);
  }
  SUBCASE("a fifth task") {
    for (int more = 0; more < 4; ++more) trial.insert(drains, trial.op<WriteOp>(drains));
    check(FaultKind::queue_overflow, drains + 4, LintRule::queue_overflow);
  }
  SUBCASE("a descriptor rewritten while it is queued") {
    trial.insert(drains + 1, WriteOp{memory_descriptor_address(1, first_drain + 3), 1});
    check(FaultKind::descriptor_in_use, drains + 1, LintRule::descriptor_in_use);
  }
  SUBCASE("a FIFO's descriptor") {
    trial.insert(set_lock, WriteOp{memory_descriptor_address(1, 0), 1});
    check(FaultKind::descriptor_in_use, set_lock, std::nullopt);
  }
  SUBCASE("a FIFO's lock") {
    trial.insert(set_lock, WriteOp{memory_lock_address(1, 0), 1});
    check(FaultKind::unsupported_op, set_lock, std::nullopt);
  }
  SUBCASE("a slot one word past the pool") {
    edit_slot(trial, first_fill + 7,
              [](MemoryDescriptor& slot) { slot.address_words = 39 * 2304 - slot.length + 1; });
    check(FaultKind::out_of_bounds, fills, std::nullopt);
  }
  SUBCASE("a slot past the memory") {
    edit_slot(trial, first_fill + 7, [](MemoryDescriptor& slot) { slot.address_words = 131071; });
    check(FaultKind::out_of_bounds, fills, LintRule::bad_descriptor);
  }
  SUBCASE("an invalid descriptor") {
    edit_slot(trial, first_drain + 2, [](MemoryDescriptor& slot) { slot.valid = false; });
    check(FaultKind::unsupported_op, drains, LintRule::bad_descriptor);
  }
  SUBCASE("a channel that cannot reach the descriptors") {
    trial.op<WriteOp>(fills).address = memory_queue_address({1, true, 4});
    check(FaultKind::unsupported_op, fills, LintRule::bad_descriptor);
  }
}

TEST_CASE("slots that are drained in the wrong order give wrong numbers and are not learned from") {
  Trial trial(one_panel, fused_design);
  edit_slot(trial, first_drain + 1, [](MemoryDescriptor& slot) { slot.address_words = 0; });
  CHECK(!trial.fault());
  CHECK(trial.wrong_elements() > 0);
  CHECK_ERROR(learn(trial, one_panel), "is no tile of B");
}

TEST_CASE("locks outlast a run") {
  Trial tall(two_panels, fused_design);
  Simulator simulator(tall.options);
  tall.run_on(simulator);
  const auto without_setting_locks = [](Trial trial) {
    for (int slot = 0; slot < SlotTasks::slots; ++slot)
      erase_ops(trial, memory_lock_address(1, first_free_lock + slot));
    return trial;
  };
  Trial again = without_setting_locks(tall);
  CHECK(!again.fault_on(simulator));
  CHECK(again.wrong_elements() == 0);

  Trial flat({256, 128, 512}, fused_design);  // whose slots have one use, where the locks still allow two
  CHECK(without_setting_locks(flat).fault_on(simulator).value().kind == FaultKind::slot_race);
  simulator.reset();
  CHECK(again.fault_on(simulator).value().kind == FaultKind::endless_wait);
}

TEST_CASE("a stream that leaves a slot marked full is not learned from") {
  Trial trial(one_panel, fused_design);
  edit_slot(trial, first_fill, [](MemoryDescriptor& slot) { slot.release.value().count = 2; });
  Simulator simulator(trial.options);
  CHECK(!trial.fault_on(simulator));
  CHECK(trial.fault_on(simulator).value().kind == FaultKind::slot_race);
  CHECK_ERROR(learn(trial, one_panel), "leaves lock 56 of memory tile 1 set");
}

TEST_CASE("a slot that is not filled holds what the last run left there") {
  Trial first(one_panel, fused_design);
  Trial stale = first;
  std::ranges::fill(stale.b, Bf16{0});
  erase_ops(stale, queue_address({1, Direction::from_host, 1}));
  erase_ops(stale, memory_queue_address(fill_channel));
  for (int slot = 0; slot < SlotTasks::slots; ++slot)
    stale.insert(0, WriteOp{memory_lock_address(1, first_full_lock + slot), 1});

  Simulator simulator(first.options);
  first.run_on(simulator);
  stale.run_on(simulator);
  CHECK(count_differences(stale.c.block(0, 64, 256, 64), first.c.block(0, 64, 256, 64)) == 0);
  CHECK(stale.c(0, 0) == 0);
  simulator.reset();
  stale.run_on(simulator);
  CHECK(std::isnan(stale.c(0, 64)));
}

}  // namespace
}  // namespace xdna_gemm::test
