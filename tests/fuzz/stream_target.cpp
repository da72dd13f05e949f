// The input is a stream's file, raw or in hex.
#include <fmt/ranges.h>

#include <algorithm>

#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "xdna_gemm/lint.hpp"
#include "xdna_gemm/placement.hpp"

namespace xdna_gemm::fuzz {
namespace {

struct Gemm {
  Shape launch;
  Design design;
};

const Gemm stream_gemms[] = {{{256, 64, 32}, {.columns = 1}},
                             {{1280, 128, 64}, {.columns = 1, .b_layout = BLayout::row}},
                             {{256, 64, 128}, {.device = npu2, .columns = 2}},
                             {{512, 128, 512}, test::fused_design}};

std::vector<std::string> stream_seeds() {
  std::vector<std::string> seeds;
  for (const auto& [launch, design] : stream_gemms) {
    InstructionStream stream = decode_stream(encode_stream(launch, design, default_placement(design)));
    for (const StreamVersion version : {StreamVersion::v0_1, StreamVersion::v1_0}) {
      stream.header.version = version;
      write_stream_file(scratch() / "seed.bin", assemble_stream(stream));
      seeds.push_back(contents_of(scratch() / "seed.bin"));
    }
  }
  seeds.push_back(fmt::format("{:#x}", fmt::join(assemble_stream({.ops = {WaitOp{}}}), "\r\n")));
  return seeds;
}

// Words 2 and 3 count the ops and the bytes.
void mend_counts(std::vector<std::uint32_t>& words) {
  if (words.size() < 4) return;
  words[2] = max_stream_ops;
  words[3] = words.size() * word_bytes;
  words[2] = figure_after(refusal([&] { decode_stream(words); }), "but it holds ").value_or(0);
}

void check_lint(const InstructionStream& stream) {
  StreamReport report;
  if (refusal([&] { report = lint_stream(stream); })) return;
  const std::size_t ops = stream.ops.size();
  require(std::ranges::is_sorted(report.findings, {}, &Finding::op), "findings are in order");
  for (const Finding& finding : report.findings)
    require(!finding.op || *finding.op < ops, "a finding names an op");
  for (const ShimTransfer& transfer : report.transfers) {
    require(transfer.op < ops && transfer.wait_op.value_or(ops) > transfer.op, "a wait follows its transfer");
  }
  for (const MemoryTransfer& transfer : report.memory_transfers) {
    const MemoryDescriptor& slot = transfer.descriptor;
    require(transfer.op < ops, "a memory tile's transfer names an op");
    require(slot.has_extras || decode_memory_descriptor(encode_memory_descriptor(slot)) == slot,
            "a memory tile's descriptor survives encoding and decoding");
  }
}

void check_learning(const std::vector<std::uint32_t>& words, const Gemm& gemm) {
  Placement placement;
  if (refusal([&] { placement = learn_placement(words, gemm.launch, gemm.design); })) return;
  const auto ours = encode_stream(gemm.launch, gemm.design, placement);
  require(learn_placement(ours, gemm.launch, gemm.design) == placement,
          "a placement survives encoding and learning");
}

bool run_stream(std::string_view input) {
  std::vector<std::uint32_t> words;
  if (refusal([&] { words = read_stream_file(scratch().file("in.bin", input)); })) return false;
  InstructionStream stream;
  const auto decode = [&] { stream = decode_stream(words); };
  if (refusal(decode)) {
    mend_counts(words);
    if (refusal(decode)) return false;
  }
  require(decode_stream(assemble_stream(stream)) == stream, "ops survive assembling and decoding");
  for (const Op& op : stream.ops) require(!to_string(op).empty(), "an op has a description");
  check_lint(stream);
  for (const Gemm& gemm : stream_gemms) check_learning(words, gemm);
  return true;
}

}  // namespace

const Target stream_target{"stream", stream_seeds, run_stream};

}  // namespace xdna_gemm::fuzz
