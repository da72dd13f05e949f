// Encoding under a placement, and learning one, against the compiler's streams and the format's own rules.
#include <doctest/doctest.h>

#include <algorithm>
#include <functional>

#include "tests/plan/designs.hpp"
#include "tests/stream/captured_streams.hpp"
#include "tests/stream/samples.hpp"
#include "tests/support/errors.hpp"
#include "xdna_gemm/lint.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::test {
namespace {

// The word that a descriptor visits at step i of repeat r, by the hardware's rule.
Index visited_word(const Descriptor& descriptor, Index r, Index i) {
  const Index wrap0 = descriptor.wraps[0] == 0 ? descriptor.length : descriptor.wraps[0];
  const Index wrap1 = descriptor.wraps[1] == 0 ? descriptor.length : descriptor.wraps[1];
  return r % descriptor.iterations * descriptor.iteration_step + i % wrap0 * descriptor.steps[0] +
         i / wrap0 % wrap1 * descriptor.steps[1] + i / wrap0 / wrap1 * descriptor.steps[2];
}

Index visited_element(const Pattern& pattern, Index step) {
  Index element = pattern.offset;
  for (std::size_t loop = 4; loop-- > 0; step /= pattern.sizes[loop]) {
    element += step % pattern.sizes[loop] * pattern.strides[loop];
  }
  return element;
}

// Checks a seeded sample of each transfer's words, and the order of transfers and waits.
void check_follows_schedule(const Words& words, Shape launch, const Design& design,
                            Index c_element_bytes = 4) {
  const StreamReport report = lint_stream(decode_stream(words));
  CHECK(report.findings.empty());
  const Schedule schedule = make_schedule(launch, design);
  REQUIRE(report.transfers.size() + report.wait_ops.size() == schedule.size());
  Dice dice(2);
  std::size_t transfers = 0;
  std::size_t waits = 0;
  for (const ScheduleEvent& event : schedule) {
    if (std::holds_alternative<Wait>(event)) {
      const std::size_t op = report.wait_ops.at(waits++);
      CHECK(op > report.transfers.at(transfers - 1).op);
      CHECK((transfers == report.transfers.size() || op < report.transfers[transfers].op));
      continue;
    }
    const Transfer& planned = std::get<Transfer>(event);
    const ShimTransfer& found = report.transfers.at(transfers++);
    const Index bytes = planned.operand == Operand::c ? c_element_bytes : 2;
    const auto [repeats, tiles, runs, run] = planned.pattern.sizes;
    const Index length = tiles * runs * run * bytes / 4;
    CHECK(found.buffer.value().argument == static_cast<std::uint32_t>(planned.operand));
    CHECK(found.task.repeats == repeats);
    CHECK(found.descriptor.length == length);
    for (int sample = 0; sample < 16; ++sample) {
      const Index step = dice.between(0, repeats * length - 1);
      CHECK(found.buffer->offset_bytes + 4 * visited_word(found.descriptor, step / length, step % length) ==
            visited_element(planned.pattern, step * 4 / bytes) * bytes);
    }
  }
}

Placement shuffled_placement(const Design& design, Dice& dice) {
  Placement placement = default_placement(design);
  std::vector<ShimChannel> taken;
  for (const Operand operand : {Operand::a, Operand::b, Operand::c}) {
    for (ShimChannel& channel : placement.channels(operand)) {
      do {
        channel.column = static_cast<int>(dice.between(0, design.device.columns - 1));
        channel.index = static_cast<int>(dice.between(0, 1));
      } while (std::ranges::count(taken, channel) != 0);
      taken.push_back(channel);
    }
  }
  for (CorePlacement& core : placement.cores) {
    core = {static_cast<std::uint32_t>(4 * dice.between(0, 16382)), static_cast<int>(dice.between(0, 15))};
  }
  placement.token_id = static_cast<int>(dice.between(0, 31));
  return placement;
}

TEST_CASE("the compiler's streams decode to the plan's transfers") {
  for (const std::string_view name :
       {capture_512, {"npu1_640x896x64_16x8x8_4c_i16_i32"}, {"npu1_640x640x32_32x32x8_4c_i16_i16"}}) {
    const auto capture = captured_stream(name);
    if (!capture) return;
    INFO(name);
    check_follows_schedule(capture->words, capture->launch, capture->design, capture->c_element_bytes);
    CHECK(assemble_stream(decode_stream(capture->words)) == capture->words);
    if (capture->c_element_bytes == 4) {
      CHECK(learn_placement(capture->words, capture->launch, capture->design).only_launch == capture->launch);
    } else {
      CHECK_ERROR(learn_placement(capture->words, capture->launch, capture->design),
                  "this is not a stream for");
    }
  }
}

TEST_CASE("the compiler's 512x512x512 stream is reproduced word for word") {
  const auto capture = captured_stream();
  if (!capture) return;
  const Placement placement = learn_placement(capture->words, capture->launch, capture->design);
  CHECK(placement.c[1] == ShimChannel{1, Direction::to_host, 1});
  CHECK(encode_stream(capture->launch, capture->design, placement) == capture->words);
  CHECK_ERROR(encode_stream({256, 512, 512}, capture->design, placement), "compiled for 512x512x512");
}

TEST_CASE("a stream has the words that the format's tables give") {
  const Design design{.device = npu2, .columns = 1};
  Placement placement = default_placement(design);
  placement.cores[3] = {11532, 2};
  placement.c[0] = {5, Direction::to_host, 1};
  const Words words = encode_stream({512, 192, 96}, design, placement);
  CHECK(Words(words.begin(), words.begin() + 3) == Words{0x06040100, 0x108, 12 + 4 + 4 * 3 + 1});
  const std::vector<Op> ops = decode_stream(words).ops;
  CHECK(ops[6] == Op{WriteOp{0x500000 + 11532, 3}});
  CHECK(ops[7] == Op{WriteOp{0x500000 + 11536, 6}});
  CHECK(ops[11] == Op{WriteOp{0x51F020, 1}});
  // C has sizes 2, 3, 256, 32 and strides 24576, 32, 96, 1.
  CHECK(ops[12] ==
        Op{BlockWriteOp{0xA01D000, {24576, 0, 0, 0x02000000, 0xD000005F, 0x0200001F, 0x105FFF, 0x02000000}}});
  CHECK(ops[13] == Op{PatchOp{0xA01D004, 2, 0}});
  CHECK(ops[14] == Op{MaskedWriteOp{0xA01D208, 0xF00, 0x1F00}});
  CHECK(ops[15] == Op{WriteOp{0xA01D20C, 0x80010000}});
  CHECK(ops[18] == Op{WriteOp{0x1D214, 0x20000}});
  CHECK(ops[21] == Op{WriteOp{0x1D21C, 0x20001}});
  CHECK(ops[28] == Op{WaitOp{.column = 5, .channel = 1}});

  const Pattern contiguous{6, {1, 1, 2000, 64}, {0, 0, 64, 1}};
  CHECK(encode_descriptor(make_descriptor(contiguous, 2, npu1)) ==
        DescriptorWords{64000, 12, 0, 0, 0x80000000, 0x02000000, 0, 0x02000000});
}

TEST_CASE("random launches follow their schedules and give their placements back") {
  Dice dice(1);
  int learned = 0;
  for (int checked = 0; checked < 100;) {
    const Design design = dice.design(2);
    if (tile_violation(design)) continue;
    ++checked;
    const Shape problem{dice.size(11), dice.size(15), dice.size(14)};
    const Shape launch = make_plan(problem, design).launches.front().problem;
    INFO(to_string(launch), " on ", to_string(design));
    const Placement placement = dice.coin() ? default_placement(design) : shuffled_placement(design, dice);
    const Words words = encode_stream(launch, design, placement);
    check_follows_schedule(words, launch, design);
    const LaunchBytes bytes = launch_bytes(launch, design);
    if (bytes.traffic < 1 << 22) {  // learning follows every run of words
      CHECK(learn_placement(words, launch, design) == placement);
      ++learned;
    }
    CHECK(lint_stream(decode_stream(words)).buffer_bytes ==
          std::map<std::uint32_t, Index>{{0, bytes.a}, {1, bytes.b}, {2, bytes.c}});
  }
  CHECK(learned >= 30);
}

TEST_CASE("a placement or launch that cannot work is refused") {
  const auto encode = [](const std::function<void(Placement&, Design&)>& change) {
    Design design = sample_design;
    Placement placement = default_placement(design);
    change(placement, design);
    encode_stream(sample_launch, design, placement);
  };
  CHECK_ERROR(encode([](Placement& p, Design&) { p.b[1] = p.a[0]; }), "B1 cannot be on shim 0 read 0");
  CHECK_ERROR(encode([](Placement& p, Design&) { p.c[0].column = 4; }), "there are 4 shims");
  CHECK_ERROR(encode([](Placement& p, Design&) { p.c[0].index = 2; }), "2 such channels");
  CHECK_ERROR(encode([](Placement& p, Design&) { p.c[0].direction = Direction::from_host; }),
              "the other way");
  CHECK_ERROR(encode([](Placement& p, Design&) { p.a.pop_back(); }), "1 streams of A");
  CHECK_ERROR(encode([](Placement& p, Design&) { p.cores.clear(); }), "the one launch");
  CHECK_ERROR(encode([](Placement& p, Design&) { p.cores[1].parameter_address = 65532; }), "at 65532");
  CHECK_ERROR(encode([](Placement& p, Design&) { p.cores[1].lock = 16; }), "no lock 16");
  CHECK_ERROR(encode([](Placement& p, Design&) { p.token_id = 32; }), "no token id 32");
  CHECK_ERROR(encode([](Placement&, Design& d) { d.device.shim.descriptors = 9; }),
              "more than its 9 descriptors");
  CHECK_NOTHROW(encode([](Placement&, Design& d) { d.device.shim.descriptors = 10; }));
  CHECK_ERROR(encode([](Placement&, Design& d) { d.device.shim.max_queued_tasks = 2; }), "more than 3 tasks");
  CHECK_ERROR(encode_stream({256, 768, 50304}, {}, default_placement({})), "393 repeats");
}

Placement learn_changed(const std::function<void(InstructionStream&)>& change) {
  InstructionStream stream = sample_stream();
  change(stream);
  return learn_placement(assemble_stream(stream), sample_launch, sample_design);
}

TEST_CASE("learning refuses a stream that differs in meaning") {
  using Stream = InstructionStream;
  const Words words = assemble_stream(sample_stream());
  CHECK_ERROR(learn_placement(words, {1280, 128, 128}, sample_design), "whose buffer has");
  CHECK_ERROR(learn_placement(words, {1536, 192, 128}, sample_design), "should make 12 over 3");
  CHECK_ERROR(learn_placement(words, sample_launch, {.columns = 2, .b_layout = BLayout::row}),
              "is no tile of B");
  CHECK_ERROR(learn_placement(words, sample_launch, {.device = npu2, .columns = 2}), "another device");
  CHECK_ERROR(learn_changed([](Stream& s) { nth_op<PatchOp>(s, 1).argument = 1; }), "1 streams of A");
  CHECK_ERROR(learn_changed([](Stream& s) { nth_op<PatchOp>(s, 1).argument = 3; }), "none of A, B and C");
  CHECK_ERROR(learn_changed([](Stream& s) { nth_op<PatchOp>(s, 1).offset_bytes = 4; }), "is no tile of A");
  // The second row block's A is the first one's again; then its B is the other column's.
  CHECK_ERROR(learn_changed([](Stream& s) { nth_op<PatchOp>(s, 3).offset_bytes = 0; }),
              "term 0 of C's tile (4, 0) is A's tile (0, 0) times B's tile (0, 0)");
  CHECK_ERROR(learn_changed([](Stream& s) { nth_op<PatchOp>(s, 4).offset_bytes = 32 * 192 * 2; }),
              "term 0 of C's tile (4, 0) is A's tile (4, 0) times B's tile (0, 1)");
  CHECK_ERROR(learn_changed([](Stream& s) { nth_op<BlockWriteOp>(s).values[2] = 1U << 30; }), "packets");
  CHECK_ERROR(learn_changed([](Stream& s) { nth_op<MaskedWriteOp>(s, 2).value = 0; }), "with id 0");
  CHECK_ERROR(learn_changed([](Stream& s) { s.ops.erase(nth<MaskedWriteOp>(s)); }), "no id");
  CHECK_ERROR(learn_changed([](Stream& s) { s.ops.pop_back(); }), "data_left_over");
  CHECK_ERROR(learn_changed([](Stream& s) { s.ops.emplace_back(OtherOp{{6}}); }), "preemption point");
  CHECK_ERROR(learn_changed([](Stream& s) { s.ops.emplace(s.ops.begin(), WriteOp{0x34008, 1}); }),
              "no such write");
  CHECK_ERROR(learn_changed([](Stream& s) { nth_op<WriteOp>(s, 3).value += 1; }),
              "parameter_mismatch at op 17, tile (1, 2)");
  CHECK_ERROR(learn_changed([](Stream& s) { std::swap(s.ops[0], s.ops[16]); }),
              "parameter_mismatch at op 0, tile (0, 2)");
  CHECK_ERROR(learn_changed([](Stream& s) { s.ops.erase(s.ops.begin() + 23); }), "core (1, 5) should get");
  // The last lock is set after the waits that depend on it.
  CHECK_ERROR(
      learn_changed([](Stream& s) { std::rotate(s.ops.begin() + 23, s.ops.begin() + 24, s.ops.end()); }),
      "at its barrier");
  // Column 0 is awaited before column 1 has been given its part of A.
  CHECK_ERROR(learn_changed(
                  [](Stream& s) { std::rotate(nth<BlockWriteOp>(s, 5), nth<WaitOp>(s), nth<WaitOp>(s, 1)); }),
              "the cores stall");
}

TEST_CASE("learning accepts the choices that a compiler may make") {
  const Placement expected = default_placement(sample_design);
  CHECK(learn_changed([](InstructionStream& s) { s.header.version = StreamVersion::v1_0; }) == expected);
  // amd/IRON awaits the first two groups together, before it queues the third.
  CHECK(learn_changed([](InstructionStream& s) {
          std::rotate(nth<WaitOp>(s, 1) + 1, nth<WaitOp>(s, 2), nth<WaitOp>(s, 4));
        }) == expected);
  // Newer compilers leave the whole address to the patch.
  CHECK(learn_changed([](InstructionStream& s) { nth_op<BlockWriteOp>(s, 3).values[1] = 0; }) == expected);

  // A contiguous transfer, spelt out as loops.
  const Shape launch{256, 64, 64};
  InstructionStream stream = decode_stream(encode_stream(launch, sample_design, expected));
  Words& a = nth_op<BlockWriteOp>(stream, 1).values;
  REQUIRE(a[3] == 0);
  a[3] = 32 << 20;
  a[4] |= 128 << 20 | 31;
  CHECK(learn_placement(assemble_stream(stream), launch, sample_design) == expected);
}

}  // namespace
}  // namespace xdna_gemm::test
