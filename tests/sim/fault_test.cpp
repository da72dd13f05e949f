// Each fault, provoked by corrupting a sound stream.
#include <doctest/doctest.h>

#include <algorithm>

#include "tests/sim/trial.hpp"
#include "tests/support/errors.hpp"

namespace xdna_gemm::test {
namespace {

using enum FaultKind;

// Each shim has one task for each operand, with descriptors 0, 1 and 2 for C, A and B.
constexpr Shape one_group{64, 16, 64};
// Each shim has two groups in flight, awaits the first, and then issues the third.
constexpr Shape three_groups{384, 16, 32};

// The tests corrupt shim 1, and core (1, 4), so that a tile reported as zeros fails.
constexpr ShimChannel a_channel{1, Direction::from_host, 0};
constexpr ShimChannel b_channel{1, Direction::from_host, 1};
constexpr ShimChannel c_channel{1, Direction::to_host, 0};

Index queue_op(const Trial& trial, const ShimChannel& channel, std::size_t task = 0) {
  return trial.ops_at(queue_address(channel)).at(task);
}

Index patch_op(const Trial& trial, int descriptor) {
  return trial.ops_at(descriptor_address(1, descriptor, descriptor_address_word)).at(0);
}

Index lock_op(const Trial& trial) { return trial.ops_at(core_lock_address(1, 4, 0)).at(0); }

Index parameter_op(const Trial& trial, std::uint32_t word) {
  const std::uint32_t address = default_placement(small_design).cores.at(0).parameter_address;
  return trial.ops_at(join_address({1, 4, address + 4 * word})).at(0);
}

void replace_descriptor(Trial& trial, int id, const Descriptor& descriptor) {
  const DescriptorWords words = encode_descriptor(descriptor);
  trial.op<BlockWriteOp>(trial.ops_at(descriptor_address(1, id)).at(0)).values = {words.begin(), words.end()};
}

TEST_CASE("an access outside a buffer is reported") {
  Trial trial(one_group);
  SUBCASE("by one word") {
    for (const auto& [id, channel] : {std::pair{0, c_channel}, {1, a_channel}, {2, b_channel}}) {
      Trial shifted = trial;
      shifted.op<PatchOp>(patch_op(trial, id)).offset_bytes += word_bytes;
      CHECK(shifted.fault() == Fault{out_of_bounds, queue_op(trial, channel), 1, 0});
    }
    return;
  }
  SUBCASE("in a short buffer") { trial.b.pop_back(); }
  SUBCASE("in another buffer") { trial.op<PatchOp>(patch_op(trial, 2)).argument = 0; }
  SUBCASE("with no patch") { trial.erase(patch_op(trial, 2)); }
  SUBCASE("with the patch overwritten") {
    trial.insert(patch_op(trial, 2) + 1, WriteOp{descriptor_address(1, 2, descriptor_address_word), 0});
  }
  CHECK(trial.fault() == Fault{out_of_bounds, queue_op(trial, b_channel), 1, 0});
}

TEST_CASE("a sixth unfinished task is reported") {
  Trial trial(three_groups);
  const Index fourth = queue_op(trial, a_channel, 3);
  trial.insert(fourth, trial.op<WriteOp>(fourth));
  trial.insert(fourth, trial.op<WriteOp>(fourth));
  CHECK(trial.fault() == Fault{queue_overflow, fourth + 2, 1, 0});
}

TEST_CASE("a descriptor rewritten while in use is reported") {
  Trial trial(three_groups);
  const Index first_wait = trial.waits().front();
  const auto fault_if_rewritten = [&](Index where, int descriptor) {
    Trial corrupt = trial;
    corrupt.insert(where, WriteOp{descriptor_address(1, descriptor), 0});
    return corrupt.fault();
  };
  CHECK(fault_if_rewritten(first_wait, 1) == Fault{descriptor_in_use, first_wait, 1, 0});

  // Column 0's token frees the A that all columns share, but not column 1's B or C.
  CHECK(fault_if_rewritten(first_wait + 1, 1) == std::nullopt);
  CHECK(fault_if_rewritten(first_wait + 1, 2) == Fault{descriptor_in_use, first_wait + 1, 1, 0});
  CHECK(fault_if_rewritten(first_wait + 1, 0) == Fault{descriptor_in_use, first_wait + 1, 1, 0});

  // Column 1's frees those, but nothing of the second group.
  CHECK(fault_if_rewritten(first_wait + 2, 2) == std::nullopt);
  CHECK(fault_if_rewritten(first_wait + 2, 6) == Fault{descriptor_in_use, first_wait + 2, 1, 0});

  trial.insert(first_wait, trial.op<PatchOp>(patch_op(trial, 1)));
  CHECK(trial.fault() == Fault{descriptor_in_use, first_wait, 1, 0});
}

TEST_CASE("a wait that never ends is reported with the tile that holds it up") {
  Trial trial(one_group);
  std::size_t wait = 1;
  int row = 0;
  SUBCASE("A is missing") {
    trial.erase(queue_op(trial, a_channel));
    wait = 0;
  }
  SUBCASE("B is short") {
    trial.op<WriteOp>(queue_op(trial, b_channel)).value = encode_task({.descriptor = 2});
    wait = 0;
  }
  SUBCASE("a lock is not set") {
    trial.erase(lock_op(trial));
    wait = 0;
    row = 4;
  }
  SUBCASE("C is not queued and backs up") {
    trial = Trial({64, 16, 5 * 32});
    trial.erase(queue_op(trial, c_channel));
    wait = 0;
  }
  SUBCASE("C is not queued but fits in the tiles") { trial.erase(queue_op(trial, c_channel)); }
  SUBCASE("C raises no token") { trial.op<WriteOp>(queue_op(trial, c_channel)).value = encode_task({}); }
  SUBCASE("the token has another id") {
    trial.op<MaskedWriteOp>(trial.ops_at(control_address(c_channel)).at(0)).value = encode_token_id(3);
  }
  SUBCASE("the wait names another channel") { trial.op<WaitOp>(trial.waits().at(1)).channel = 1; }
  SUBCASE("the token is awaited twice") {
    trial.stream.ops.push_back(trial.stream.ops.back());
    wait = 2;
  }
  CHECK(trial.fault() == Fault{endless_wait, trial.waits().at(wait), 1, row});
}

TEST_CASE("parameters that disagree with the transfers are reported") {
  Trial trial(one_group);
  SUBCASE("wrong values") {
    for (const std::uint32_t word : {0U, 1U}) {
      for (const std::uint32_t value : {0U, 1U, 3U, ~0U}) {  // both should be 2
        Trial corrupt = trial;
        corrupt.op<WriteOp>(parameter_op(trial, word)).value = value;
        CHECK(corrupt.fault() == Fault{parameter_mismatch, lock_op(trial), 1, 4});
      }
    }
  }
  SUBCASE("changed after the lock is set") {
    const Index late = lock_op(trial) + 1;
    trial.insert(late, WriteOp{trial.op<WriteOp>(parameter_op(trial, 0)).address, 3});
    CHECK(trial.fault() == Fault{parameter_mismatch, late, 1, 4});
  }
  SUBCASE("a core is started twice") {
    trial.insert(lock_op(trial), trial.op<WriteOp>(lock_op(trial)));
    CHECK(trial.fault() == Fault{parameter_mismatch, trial.waits().back(), 1, 4});
  }
}

TEST_CASE("data left over is reported") {
  Trial trial(one_group);
  SUBCASE("a task of A too many") {
    const Index task = queue_op(trial, a_channel);
    trial.insert(task, trial.op<WriteOp>(task));
    CHECK(trial.fault() == Fault{data_left_over, task + 1, 1, 0});
  }
  SUBCASE("the last wait is missing") {
    trial.stream.ops.pop_back();
    CHECK(trial.fault() == Fault{data_left_over, queue_op(trial, b_channel), 1, 0});
  }
  SUBCASE("C is not all taken") {
    replace_descriptor(trial, 0, make_descriptor({16, {1, 2, 32, 16}, {0, 32, 64, 1}}, 4, npu1));
    // Half of it proves only half of B.
    CHECK(trial.fault() == Fault{data_left_over, queue_op(trial, b_channel), 1, 0});
    replace_descriptor(trial, 0, make_descriptor({16, {1, 2, 48, 16}, {0, 32, 64, 1}}, 4, npu1));
    CHECK(trial.fault() == Fault{data_left_over, std::ssize(trial.stream.ops) - 1, 1, 0});
  }
}

TEST_CASE("two writes to one element of C are reported") {
  Trial trial(one_group);
  trial.op<PatchOp>(patch_op(trial, 0)).offset_bytes -= word_bytes;
  CHECK(trial.fault() == Fault{overlapping_writes, queue_op(trial, c_channel), 1, 0});
}

TEST_CASE("a transfer that would go over a small buffer for ever is refused") {
  Trial trial(one_group);
  trial.a.resize(1 << 13);
  replace_descriptor(trial, 1, {.length = 1000 * 1000 * 1000, .wraps = {1000, 1000}});
  CHECK(trial.fault() == Fault{too_much_traffic, queue_op(trial, a_channel), 1, 0});
}

TEST_CASE("what the design does not use is reported") {
  const Trial sound(one_group);
  const auto check = [&](const Op& op, int column, int row) {
    Trial trial = sound;
    trial.insert(3, op);
    CHECK(trial.fault() == Fault{unsupported_op, 3, column, row});
  };
  check(WriteOp{core_lock_address(1, 4, 7), 1}, 1, 4);
  check(WriteOp{core_lock_address(2, 4, 0), 1}, 2, 4);
  check(WriteOp{core_lock_address(1, 6, 0), 1}, 1, 6);
  check(WriteOp{join_address({1, 4, 0}), 1}, 1, 4);
  check(WriteOp{join_address({1, 1, 0}), 1}, 1, 1);
  check(WriteOp{descriptor_address(4, 0), 1}, 4, 0);
  check(WriteOp{queue_address({1, Direction::to_host, 1}), 0}, 1, 0);
  check(WriteOp{queue_address(a_channel), encode_task({.descriptor = 9})}, 1, 0);
  check(PatchOp{descriptor_address(1, 0), 0, 0}, 1, 0);

  Trial chained = sound;
  replace_descriptor(chained, 1, {.length = 8, .next = 1});
  CHECK(chained.fault() == Fault{unsupported_op, queue_op(chained, a_channel), 1, 0});
}

TEST_CASE("a fault lasts until a reset but a stream that is refused leaves none") {
  Trial sound(one_group);
  Simulator simulator(sound.options);
  Trial foreign(one_group, {.device = npu2, .tile = small_design.tile, .columns = 2});
  CHECK_ERROR(foreign.run_on(simulator), "another device than npu1");
  CHECK_THROWS_AS(simulator.run({}, sound.a, sound.b, sound.c.values()), Error);
  CHECK_FALSE(simulator.faulted());

  Trial broken = sound;
  broken.erase(lock_op(broken));
  const std::string where =
      "endless_wait at op " + std::to_string(broken.waits().front()) + ", tile (1, 4): ";
  CHECK_ERROR(broken.run_on(simulator), where.c_str());
  CHECK(simulator.faulted());
  CHECK_ERROR(sound.run_on(simulator), where.c_str());
  simulator.reset();
  CHECK_FALSE(simulator.faulted());
  sound.run_on(simulator);
  CHECK(sound.wrong_elements() == 0);
}

TEST_CASE("a stream with random bits flipped ends in a result or in an error with C untouched") {
  Trial trial(one_group);
  const std::vector<std::uint32_t> sound = assemble_stream(trial.stream);
  Random random(2);
  Simulator simulators[] = {Simulator(trial.options),
                            Simulator({.design = small_design, .rearms_barrier = false, .threads = 1})};
  int results = 0;
  int faults = 0;
  for (int attempt = 0; attempt < 600; ++attempt) {
    std::vector<std::uint32_t> words = sound;
    for (Index flips = uniform(random, 1, 2); flips > 0; --flips) {
      words.at(static_cast<std::size_t>(uniform(random, 0, std::ssize(words) - 1))) ^=
          1U << uniform(random, 0, 31);
    }
    Simulator& simulator = simulators[attempt % 2];
    simulator.reset();
    std::ranges::fill(trial.c.values(), Trial::unwritten);
    try {
      simulator.run(words, trial.a, trial.b, trial.c.values());
      ++results;
    } catch (const Error&) {
      CHECK(trial.c_is_untouched());
      faults += simulator.faulted();
    }
  }
  CHECK(results > 0);
  CHECK(faults > 0);
}

}  // namespace
}  // namespace xdna_gemm::test
