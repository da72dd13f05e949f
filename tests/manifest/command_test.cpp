#ifdef XDNA_GEMM_PROGRAM
#include "tests/cli/program.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm::test {
namespace {

std::string shipped(const std::string& name) {
  return read_file(std::filesystem::path(XDNA_GEMM_SOURCE_DIR) / "manifests" / name, 1 << 20);
}

TEST_CASE("the shipped manifests are fresh") {
  INFO("docs/bundles.md has the commands that write them");
  const Program program;
  CHECK(program.output("manifest gpt2") == shipped("gpt2-npu1.json"));
  CHECK(program.output("manifest gpt2 --format bfp16") == shipped("gpt2-npu2-bfp16.json"));
  for (const std::string device : {"npu1", "npu2"}) {
    CHECK(program.output("manifest gpt2 --device " + device) == shipped("gpt2-" + device + "-fast.json"));
    for (const std::string ending : {".json", "-builtin.json"})
      CHECK(program.output("manifest gpt2 --design paper --device " + device) ==
            shipped("gpt2-" + device + ending));
  }
  CHECK(run_process({XDNA_GEMM_EXAMPLE}).out == shipped("gpt2-npu1.json"));
}

TEST_CASE("a design takes all of its device's columns unless told otherwise") {
  const Program program;
  for (const auto& [options, columns] :
       {std::pair{"", 4}, {"--device npu2", 8}, {"--format bfp16", 8}, {"--device npu2 --columns 4", 4}}) {
    program.output(std::string("manifest 1x1x1 -o out ") + options);
    CHECK(read_manifest(program.folder / "out").families.at(0).design.columns == columns);
  }
}

TEST_CASE("a fused family has a plain narrow one beside it and no place under whole_array") {
  const Program program;
  program.output("manifest 300x200x100 --format bfp16 --narrow -o out");
  const std::vector<Family> families = read_manifest(program.folder / "out").families;
  CHECK(families.at(0).design == Design{.tile = {16, 64, 32}, .format = Format::bfp16});
  CHECK(families.at(1).design == fast_design(npu2, Format::bfp16));
  program.output("manifest 300x200x100 --format bfp16 --toolchain whole_array -o out");
  CHECK(read_manifest(program.folder / "out").families.at(0).design.dataflow == Dataflow::plain);
}

TEST_CASE("a toolchain is given only what it can build") {
  const Program program;
  // 2 x 2 (8 x 40 + 40 x 272) + 2 x 4 (8 x 272) + 3328 = 65536, which leaves nothing for the parameters.
  const std::string full_core = "manifest 1x1x1 --device npu2 --tile 8x40x272 --toolchain ";
  program.output(full_core + "whole_array");
  for (const char* toolchain : {"builtin", "iron"})
    program.check_refused(full_core + toolchain, "runtime parameters");
  program.check_refused("manifest 1x1x1 --format bfp16 --rounding floor", "ties to even");
}

TEST_CASE("the command takes a name or a config or shapes") {
  const Program program;
  const auto made = [&](const std::string& arguments) {
    CHECK(holds(program.output("manifest -o new/bundle " + arguments), "wrote new/bundle/manifest.json"));
    return read_manifest(program.folder / "new/bundle").families;
  };
  CHECK(made("gpt2-medium --batch 2 --context 100").at(0).problems.at(0).shape == Shape{200, 1024, 3072});
  program.folder.file("config.json", R"({"model_type": "gpt2", "n_embd": 96, "n_inner": 200})");
  CHECK(made("config.json --batch 1").at(0).problems.at(2).shape == Shape{64, 96, 200});
  CHECK(made(".") == made("config.json"));
  CHECK(made("10x20x30 40x50x60").at(0).problems.at(1).padded == Shape{256, 64, 128});
  CHECK(made("--toolchain whole_array").at(0).problems.at(0).padded == Shape{256, 768, 2304});
  CHECK(made("--toolchain whole_array --tile 64x64x32").at(0).problems.at(0).padded == Shape{512, 768, 2304});
  CHECK(made("--format bfp16 --rounding floor --toolchain iron").at(0).design.rounding == Rounding::floor);

  const Family narrow = made("--narrow").at(0);
  CHECK(narrow.problems.size() == 5);
  CHECK(narrow.problems.at(0).padded == Shape{64, 768, 2304});
  CHECK(narrow.problems.at(0).roles == std::vector<ProblemRole>{{"generate qkv", 12}});
  const std::string printed = program.output("manifest 1x1x1 -o m.json --json");
  CHECK(printed == read_file(program.folder / "m.json", 1 << 20));
}

TEST_CASE("the command refuses bad input and writes nothing") {
  const Program program;
  program.check_refused("manifest -o out gpt3", "'gpt3' is not a file");
  program.check_refused("manifest -o out 256x768", "256x768");
  program.check_refused("manifest -o out 8x8x8 --batch 2", "apply to a model");
  program.check_refused("manifest -o out --batch 0", "is not a step");
  program.check_refused("manifest -o out --format f32", "runs only on the CPU");
  program.check_refused("manifest -o out --device npu1 --format bfp16", "npu1 lacks the capability");
  program.check_refused("manifest -o out --toolchain chess", "iron, whole_array");
  CHECK(program.folder.entry_count() == 0);
}

}  // namespace
}  // namespace xdna_gemm::test
#endif
