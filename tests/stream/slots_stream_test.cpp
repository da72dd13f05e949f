// The fused dataflow's streams and placements.
#include <doctest/doctest.h>

#include "tests/stream/samples.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "xdna_gemm/lint.hpp"

namespace xdna_gemm::test {
namespace {

TEST_CASE("a memory tile's ops are those that mlir-aie compiles for 512x384x512") {
  const std::vector<Op> ops =
      decode_stream(encode_stream({512, 384, 512}, fused_design, default_placement(fused_design))).ops;
  REQUIRE(ops.size() == 260);
  CHECK(ops[24] == Op{WriteOp{0x1C0300, 2}});
  CHECK(ops[34] == Op{BlockWriteOp{0x1A0520, {0x360, 0x2A80D80, 0, 0, 0, 0, 0, 0x8279FE71}}});
  CHECK(ops[35] == Op{MaskedWriteOp{0x1A0524, 0x20360, 0x7FFFF}});
  CHECK(ops[46] == Op{BlockWriteOp{0x1A05E0, {0x360, 0x5E80, 0, 0, 0, 0, 0, 0x827FFE77}}});
  CHECK(ops[48] == Op{BlockWriteOp{0x1A0200, {0x360, 0x1180000, 0, 0, 0, 0, 0, 0x8170FF78}}});
  CHECK(ops[64] == Op{WriteOp{0x1A062C, 0x10028}});
  CHECK(ops[65] == Op{WriteOp{0x1A0654, 0x30010}});
}

TEST_CASE("a fused stream passes the lint and teaches its placement at each limit of the slots") {
  // The deepest resident panel, a streamed one, the most uses of a lock, one more, and several pushes.
  for (const Shape launch : {Shape{512, 4992, 512}, Shape{512, 5120, 1024}, Shape{63 * 256, 128, 256},
                             Shape{64 * 256, 128, 256}, Shape{17 * 256, 128, 4096}}) {
    INFO(to_string(launch));
    const Placement placement = compiler_placement(fused_design, 1);
    const Words words = encode_stream(launch, fused_design, placement);
    CHECK(lint_stream(decode_stream(words)).findings.empty());
    CHECK(learn_placement(words, launch, fused_design) == placement);
  }
}

TEST_CASE("slots that a memory tile cannot have are refused") {
  const auto refused = [](const auto& damage, const char* cause) {
    Placement placement = default_placement(fused_design);
    damage(placement.slots[1]);
    CHECK_ERROR(check_placement(placement, fused_design), cause);
  };
  refused([](SlotPlacement& slots) { slots.column = 0; }, "another stream's slots are there");
  refused([](SlotPlacement& slots) { slots.pool_address = 524288 - 39 * 9216 + 4; }, "cannot keep its pool");
  refused([](SlotPlacement& slots) { slots.fill.index = 7; }, "there is no memory 1 write 7");
  refused([](SlotPlacement& slots) { slots.drain.descriptors[2] = 24; }, "cannot reach descriptor 24");
  refused([](SlotPlacement& slots) { slots.drain.locks[2] = slots.fill.locks[0]; }, "another slot has it");

  Design plain = fused_design;
  plain.dataflow = Dataflow::plain;
  CHECK_ERROR(check_placement(default_placement(plain), fused_design), "slots in 0 memory tiles");
  CHECK_ERROR(check_placement(default_placement(fused_design), plain), "slots in 4 memory tiles");
}

}  // namespace
}  // namespace xdna_gemm::test
