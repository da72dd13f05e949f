// plan --stream and inspect, run as a user would.
#include <nlohmann/json.hpp>

#include "tests/cli/program.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {
namespace {

TEST_CASE("inspect lists the stream that plan writes and fails a damaged one") {
  const Program program;
  program.output("plan 250x128x256 --device npu2 --columns 4 --stream insts.bin");
  const std::string text = program.output("inspect insts.bin");
  CHECK(holds(text, "npu2, 8 columns"));
  CHECK(holds(text, "argument 2 needs 262144 bytes"));
  CHECK(holds(text, "write 0x1 to tile (3, 5) lock 0"));
  CHECK(holds(text, "wait for shim 3 write 0"));

  auto json = nlohmann::json::parse(program.output("inspect insts.bin --json"));
  CHECK(json["passed"] == true);
  REQUIRE(json["transfers"].size() == 12);
  CHECK(json["transfers"][4]["offset_bytes"] == 64 * 128 * 2);
  CHECK(json["transfers"][4]["sizes"] == nlohmann::json{2, 2, 64, 32});
  CHECK(json["transfers"][4]["strides_words"] == nlohmann::json{0, 32, 64, 1});

  InstructionStream stream = decode_stream(read_stream_file(program.folder / "insts.bin"));
  stream.ops.emplace_back(WaitOp{});
  write_stream_file(program.folder / "hangs.bin", assemble_stream(stream));
  CHECK(holds(program.output("inspect hangs.bin", 1), "[endless_wait]"));
  json = nlohmann::json::parse(program.output("inspect hangs.bin --json", 1));
  CHECK(json["findings"][0]["op"] == stream.ops.size() - 1);
}

TEST_CASE("inspect and plan --stream refuse bad input") {
  const Program program;
  program.folder.file("short.txt", "06030100\n00000104\n00000001\n00000028\n");
  program.check_refused("inspect short.txt", "cut short");
  program.check_refused("inspect missing.bin", "missing.bin");
  program.check_refused("plan gpt2 --stream insts.bin", "one shape");
  program.check_refused("plan 0x64x64 --stream insts.bin", "empty");
  CHECK(program.folder.entry_count() == 1);
}

}  // namespace
}  // namespace xdna_gemm::test
