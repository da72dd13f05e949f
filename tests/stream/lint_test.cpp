// Each rule of the lint, on a GEMM's stream with one fault, and streams of other designs that have none.
#include "xdna_gemm/lint.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "tests/stream/samples.hpp"

namespace xdna_gemm::test {
namespace {

void check_first_finding(const InstructionStream& stream, LintRule rule, std::optional<std::size_t> op) {
  const StreamReport report = lint_stream(stream);
  REQUIRE(!report.findings.empty());
  INFO(to_string(report.findings[0]));
  CHECK(report.findings[0].rule == rule);
  CHECK(report.findings[0].op == op);
}

TEST_CASE("the lint names each fault and its op") {
  InstructionStream stream = sample_stream();
  REQUIRE(lint_stream(stream).findings.empty());
  const auto index = [&](auto op) { return static_cast<std::size_t>(op - stream.ops.begin()); };
  const std::size_t first_patch = index(nth<PatchOp>(stream));
  const std::size_t first_task = first_patch + 2;
  const std::size_t first_wait = index(nth<WaitOp>(stream));
  Words& descriptor = nth_op<BlockWriteOp>(stream).values;

  SUBCASE("another generation") {
    stream.header.generation = 9;
    check_first_finding(stream, LintRule::unknown_device, std::nullopt);
  }
  SUBCASE("a column past the device's") {
    nth_op<WriteOp>(stream, 2).address = join_address({4, 2, 0});
    check_first_finding(stream, LintRule::outside_array, 2);
  }
  SUBCASE("an invalid descriptor") {
    descriptor[7] = 0;
    check_first_finding(stream, LintRule::bad_descriptor, first_task);
  }
  SUBCASE("a length that is not whole loops") {
    descriptor[0] += 1;
    check_first_finding(stream, LintRule::bad_descriptor, first_task);
  }
  SUBCASE("a descriptor written in part") {
    descriptor.pop_back();
    check_first_finding(stream, LintRule::bad_descriptor, first_task);
  }
  SUBCASE("a patch that the descriptor overwrites") {
    std::swap(stream.ops[first_patch - 1], stream.ops[first_patch]);
    check_first_finding(stream, LintRule::bad_buffer, first_task);
  }
  SUBCASE("half a word of offset") {
    nth_op<PatchOp>(stream).offset_bytes = 2;
    check_first_finding(stream, LintRule::bad_buffer, first_patch);
  }
  SUBCASE("a sixth task") {
    stream.ops.insert(nth<WaitOp>(stream), 2, WriteOp{0x1D214, 1});
    check_first_finding(stream, LintRule::queue_overflow, first_wait + 1);
  }
  SUBCASE("a descriptor of the second group rewritten after the first group's waits") {
    stream.ops.insert(nth<WaitOp>(stream, 1) + 1, WriteOp{descriptor_address(0, 6), 1});
    check_first_finding(stream, LintRule::descriptor_in_use, first_wait + 2);
  }
  SUBCASE("a descriptor of B rewritten while its column is not awaited") {
    stream.ops.insert(nth<WaitOp>(stream, 1), WriteOp{descriptor_address(1, 2), 1});
    check_first_finding(stream, LintRule::descriptor_in_use, first_wait + 1);
  }
  SUBCASE("a wait too many") {
    stream.ops.emplace_back(WaitOp{});
    check_first_finding(stream, LintRule::endless_wait, stream.ops.size() - 1);
  }
  SUBCASE("a wait too few") {
    stream.ops.pop_back();
    check_first_finding(stream, LintRule::unawaited_output, index(nth<MaskedWriteOp>(stream, 5)) + 1);
  }
}

struct OtherDesign {
  InstructionStream stream{{.generation = 4, .rows = 6, .columns = 8, .memory_tile_rows = 1}};

  void describe(int column, int id, const Descriptor& descriptor = {.length = 256}) {
    const DescriptorWords words = encode_descriptor(descriptor);
    stream.ops.emplace_back(BlockWriteOp{descriptor_address(column, id), {words.begin(), words.end()}});
    stream.ops.emplace_back(PatchOp{descriptor_address(column, id, 1), 4, 1024 * id});
  }
  void queue(const ShimChannel& channel, const Task& task) {
    stream.ops.emplace_back(WriteOp{queue_address(channel), encode_task(task)});
  }
};

TEST_CASE("streams of other designs pass") {
  OtherDesign other;
  SUBCASE("inputs before outputs with their descriptors reused after one wait for two columns") {
    for (int round = 0; round < 6; ++round) {
      for (const int column : {0, 1}) {
        other.describe(column, 0);
        other.queue({column, Direction::from_host, 0}, {0});
        other.describe(column, 1);
        other.queue({column, Direction::to_host, 0}, {1, 1, true});
      }
      other.stream.ops.emplace_back(WaitOp{.columns = 2});
    }
  }
  SUBCASE("inputs that raise their own tokens") {
    for (int round = 0; round < 6; ++round) {
      other.describe(0, 1);
      other.queue({0, Direction::from_host, 1}, {1, 256, true});
      other.stream.ops.emplace_back(WaitOp{.direction = Direction::from_host, .channel = 1});
    }
  }
  SUBCASE("a ring of descriptors") {
    other.describe(0, 0, {.length = 256, .next = 1});
    other.describe(0, 1, {.length = 256, .next = 0});
    other.queue({0, Direction::from_host, 0}, {0});
    CHECK(lint_stream(other.stream).transfers.size() == 2);
  }
  const StreamReport report = lint_stream(other.stream);
  CHECK(report.findings.empty());
  CHECK(report.device->name == "npu2");
  CHECK(report.buffer_bytes.at(4) == 2048);
}

}  // namespace
}  // namespace xdna_gemm::test
