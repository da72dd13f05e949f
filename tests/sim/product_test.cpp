// Sound streams, and the state that cores carry from one to the next.
#include <doctest/doctest.h>

#include <utility>

#include "tests/sim/trial.hpp"
#include "tests/stream/captured_streams.hpp"
#include "tests/support/errors.hpp"

namespace xdna_gemm::test {
namespace {

void check_product(Trial& trial, Simulator& simulator) {
  trial.run_on(simulator);
  CHECK(trial.wrong_elements() == 0);
}

void check_product(Trial trial) {
  Simulator simulator(trial.options);
  check_product(trial, simulator);
}

TEST_CASE("every kernel and column count and B layout gives the product") {
  Random random(1);
  for (const auto& [device, format] :
       {std::pair{npu1, Format::bf16}, {npu2, Format::bf16}, {npu2, Format::bfp16}}) {
    for (int columns = 1; columns <= device.columns; columns *= 2) {
      for (const BLayout layout : {BLayout::col, BLayout::row}) {
        const Shape tile{16 * uniform(random, 1, 2), 8 * uniform(random, 1, 3), 16 * uniform(random, 1, 2)};
        const Design design{device, tile, columns, format, layout};
        const auto [m, k, n] = design.block();
        const Shape launch{m * uniform(random, 1, 3), k * uniform(random, 1, 3), n * uniform(random, 1, 2)};
        INFO(to_string(launch), " on ", to_string(design));
        check_product(Trial(launch, design));
      }
    }
  }
}

TEST_CASE("a tall launch reuses descriptors and fills the queues") { check_product(Trial({64 * 7, 16, 64})); }

TEST_CASE("any number of threads gives the product") {
  for (const Shape launch : {Shape{64, 16, 32}, Shape{192, 16, 32}}) {
    Trial trial(launch);
    for (const int threads : {2, 3, 5, 9}) {
      trial.options.threads = threads;
      check_product(trial);
    }
  }
}

TEST_CASE("the compiler's stream gives the product under its learned placement") {
  const auto capture = captured_stream();
  if (!capture) return;
  Trial trial(capture->launch, capture->design,
              learn_placement(capture->words, capture->launch, capture->design));
  Simulator simulator(trial.options);
  simulator.run(capture->words, trial.a, trial.b, trial.c.values());
  CHECK(trial.wrong_elements() == 0);

  trial.stream = decode_stream(capture->words);
  trial.options.placement.reset();
  CHECK(trial.fault().has_value());
}

TEST_CASE("the data goes where the stream says") {
  Trial trial({64, 16, 32});
  const auto c_offset = [&](int shim) -> Index& {
    return trial.op<PatchOp>(trial.ops_at(descriptor_address(shim, 0, descriptor_address_word)).at(0))
        .offset_bytes;
  };
  std::swap(c_offset(0), c_offset(1));
  for (Index row = 0; row < 64; ++row) {
    for (Index col = 0; col < 16; ++col) std::swap(trial.expected(row, col), trial.expected(row, col + 16));
  }
  check_product(trial);
}

TEST_CASE("a tile may span two tasks and an input may raise a token") {
  // One tile of B is 64 adjacent words, which now come as 20 and 44.
  Trial trial({64, 8, 32});
  const ShimChannel channel{0, Direction::from_host, 1};
  Index next = trial.ops_at(queue_address(channel)).at(0);
  trial.erase(next);
  trial.insert(next++, WriteOp{control_address(channel), encode_token_id(Placement{}.token_id)});
  for (const auto& [id, offset, length] : {std::array{10, 0, 20}, {11, 20, 44}}) {
    const DescriptorWords words = encode_descriptor({.length = length});
    trial.insert(next++, BlockWriteOp{descriptor_address(0, id), {words.begin(), words.end()}});
    trial.insert(next++, PatchOp{descriptor_address(0, id, descriptor_address_word), 1, offset * word_bytes});
    trial.insert(next++, WriteOp{queue_address(channel), encode_task({.descriptor = id, .token = id == 11})});
  }
  CHECK(trial.fault() == Fault{FaultKind::data_left_over, next - 1, 0, 0});
  trial.insert(trial.waits().front(), WaitOp{.direction = Direction::from_host, .channel = 1});
  check_product(trial);
}

TEST_CASE("a design that re-arms its barrier serves any shapes in turn") {
  Simulator simulator({.design = small_design});
  for (const Shape launch : {Shape{64, 16, 32}, {128, 40, 64}, {64, 8, 96}, {64, 16, 32}}) {
    Trial trial(launch);
    check_product(trial, simulator);
  }
}

TEST_CASE("a design that does not re-arm survives a new M or N but not a new K") {
  for (const Index new_k : {8, 32}) {
    Simulator simulator({.design = small_design, .rearms_barrier = false});
    for (const Shape launch : {Shape{128, 16, 64}, {64, 16, 32}, {192, 16, 64}}) {
      Trial trial(launch);
      check_product(trial, simulator);
    }
    Trial trial({64, new_k, 32});
    const Index first_lock = trial.ops_at(core_lock_address(0, 2, 0)).at(0);
    CHECK(trial.fault_on(simulator) == Fault{FaultKind::parameter_mismatch, first_lock, 0, 2});
    CHECK_ERROR(trial.run_on(simulator), "does not re-arm");
    simulator.reset();
    check_product(trial, simulator);
  }
}

TEST_CASE("cores with compiled loop counts run their own shape again and again but no other K") {
  Placement placement = default_placement(small_design);
  placement.cores.clear();
  placement.only_launch = {128, 16, 32};
  Trial own(*placement.only_launch, small_design, placement);
  Simulator simulator(own.options);
  check_product(own, simulator);
  check_product(own, simulator);

  placement.only_launch = {128, 24, 32};
  Trial deeper(*placement.only_launch, small_design, placement);
  CHECK(deeper.fault_on(simulator) == Fault{FaultKind::parameter_mismatch, deeper.waits().front(), 0, 2});
}

TEST_CASE("working memory does not grow with the launch") {
  Simulator simulator({.design = small_design, .threads = 1});
  Trial({64, 8, 32}).run_on(simulator);
  const std::size_t bytes = simulator.scratch_bytes();
  CHECK(bytes > 0);
  Trial({192, 64, 96}).run_on(simulator);
  CHECK(simulator.scratch_bytes() == bytes);
}

TEST_CASE("bad options are refused") {
  CHECK_ERROR(Simulator({.design = {.columns = 8}}), "cannot use 8 columns");
  CHECK_ERROR(Simulator({.threads = -1}), "-1 threads");
  CHECK_THROWS_AS(Simulator({.placement = default_placement(small_design)}), Error);
}

}  // namespace
}  // namespace xdna_gemm::test
