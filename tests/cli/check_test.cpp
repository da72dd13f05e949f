#include <nlohmann/json.hpp>

#include "tests/cli/program.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm::test {
namespace {

std::string text_in(const Program& program, std::string_view name) {
  return read_file(program.folder / name, 1 << 24);
}

}  // namespace

TEST_CASE_FIXTURE(Program, "check passes golden's C in every form") {
  for (const std::string design : {"", "--format bfp16", "--tile 64x128x64 --columns 1 --c-type bf16"}) {
    output("golden 20x30x40 -o g " + design);
    CHECK(holds(output("check g g/C.bin"), "right: the model's bits"));
    const auto report = nlohmann::json::parse(output("check g g/C.npy --json"));
    CHECK(report["passed"] == true);
    CHECK(report["cause"].is_null());
    CHECK(report["tiles"].empty());
    CHECK(report["rounded_to_bf16"] == holds(design, "c-type"));
  }
  output("check g/A.npy g/B.npy g/C.bin --tile 64x128x64 --columns 1");
  output("golden --inputs g/A.npy g/B.npy -o own --tile 64x128x64 --columns 1");
  CHECK(text_in(*this, "own/B.bin") == text_in(*this, "g/B.bin"));
  CHECK(holds(output("check own g/C.bin --columns 1"), "rounded once to bf16"));
}

TEST_CASE_FIXTURE(Program, "golden replaces no matrix of the user's") {
  folder.file("B.npy", "mine");
  check_refused("golden 8x8x8 -o .", "B.npy is not golden data");
  CHECK(text_in(*this, "B.npy") == "mine");
}

TEST_CASE_FIXTURE(Program, "check names and draws a tile that was not written") {
  output("golden 70x16x70 -o g --values integers");
  Matrix<float> c = read_npy(folder / "g/C.npy");
  for (Index row = 64; row < 70; ++row) std::fill_n(&c(row, 32), 32, 0.0F);
  write_npy(folder / "c.npy", c);
  const auto report = nlohmann::json::parse(output("check g/A.npy g/B.npy c.npy --json --html page.html", 1));
  CHECK(report["cause"] == "unwritten");
  CHECK(report["tiles"].dump() == "[[64,32]]");
  CHECK(holds(output("check g c.npy", 1),
              "tiles at (64, 32); cores (1, 1); shim columns 1 for A, 1 for B and 1 for C"));
  CHECK(holds(text_in(*this, "page.html"), "<title>Core (1, 1): 1 wrong tiles"));
}

TEST_CASE_FIXTURE(Program, "golden writes a folder for each launch of a manifest") {
  output("manifest 10x20x30 300x20x30 --tile 16x8x16 -o m.json");
  CHECK(nlohmann::json::parse(output("golden --manifest m.json -o g --json"))["folders"].size() == 2);
  output("check g/wide/320x24x64 g/wide/320x24x64/C.bin");
  check_refused("golden --manifest m.json -o g --columns 2", "its own designs");
}

TEST_CASE_FIXTURE(Program, "golden and check refuse bad input with what was expected") {
  output("golden 256x8x128 -o g");
  const std::string whole = text_in(*this, "g/C.bin");
  folder.file("short.bin", whole.substr(4));
  folder.file("half.bin", whole.substr(0, whole.size() / 2));
  check_refused("check g short.bin", "256 rows of 128, which is 131072 bytes in f32 or 65536 bytes in bf16");
  check_refused("check g half.bin", "is not the 131072 bytes of C in f32");
  check_refused("check g g/C.bin --c-type bf16", "65536 bytes in bf16");
  check_refused("check g g/B.npy", "is 8x128, but C of 256x8x128 is 256x128");
  check_refused("check g g/C.bin --format bfp16", "leave out the Design options");
  check_refused("check g/A.npy g/C.bin", "not a folder");
  check_refused("check g g/C.bin --html g/A.npy", "would overwrite");
  check_refused("golden --inputs g/A.npy g/B.npy -o g", "would overwrite");
  check_refused("golden 0x8x8 -o h", "is empty");
  check_refused("golden 8x8x8 -o h --tile 256x256x256", "does not fit");
  check_refused("golden 2000000x500000x8 -o h", "GiB of memory");

  auto description = nlohmann::json::parse(text_in(*this, "g/golden.json"));
  description["problem"][1] = 9;
  folder.file("g/golden.json", description.dump());
  check_refused("check g g/C.bin", "are not those of 256x9x128");
  folder.file("g/golden.json", std::string(70000, ' '));
  check_refused("check g g/C.bin", "65536");
}

}  // namespace xdna_gemm::test
