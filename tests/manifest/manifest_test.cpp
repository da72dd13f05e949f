#include "xdna_gemm/manifest.hpp"

#include <algorithm>
#include <array>

#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm::test {
namespace {

namespace fs = std::filesystem;

// Never regenerate this bundle: it stands for those that users keep. No planner cuts its problem as it does,
// and its files hold the messages of SHA-256's published test vectors.
fs::path frozen() { return fs::path(XDNA_GEMM_SOURCE_DIR) / "tests/manifest/version1"; }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  const std::size_t at = text.find(from);
  REQUIRE(at != std::string::npos);
  return text.replace(at, from.size(), to);
}

Manifest gpt2_manifest(const ManifestOptions& options) {
  return make_manifest(problem_requests(training_workload()), options);
}

void seal(Manifest& manifest, const ScratchFolder& folder) {
  manifest.toolchain_version = "test";
  const auto make = [&](const std::string& name) { return hash_artefact(folder.file(name, name)); };
  for (Family& family : manifest.families) {
    if (!compiles_each_shape(manifest.toolchain)) family.xclbin = make(family.name + ".xclbin");
    for (const Shape launch : launch_shapes(family)) {
      const std::string stem = family.name + to_string(launch);
      family.builds.push_back({launch, make(stem + ".bin")});
      if (!family.xclbin) family.builds.back().xclbin = make(stem + ".xclbin");
    }
  }
}

TEST_CASE("a version 1 bundle opens whole and keeps its own launches") {
  const Manifest manifest = read_manifest(frozen());
  check_bundle(manifest);
  CHECK(manifest.toolchain_version == "frozen");
  REQUIRE(manifest.families.size() == 1);
  const Family& family = manifest.families[0];
  CHECK(family.design == Design{});
  CHECK(family.rows == RowRange{1, 4096});
  CHECK(family.rearms_barrier);
  CHECK(family.problems.at(0).roles == std::vector<ProblemRole>{{"forward décodeur", 3}});

  const Plan plan = make_plan({200, 64, 300}, family, manifest.toolchain);
  CHECK(make_plan(plan.problem).launches.size() == 1);
  REQUIRE(plan.launches.size() == 2);
  CHECK(plan.grid == Shape{1, 1, 2});
  const LaunchArtefacts files = find_artefacts(family, plan.launches[1].problem);
  CHECK(manifest.path_of(*files.xclbin) == frozen() / "wide.xclbin");
  CHECK(files.stream->file == "small.bin");
  CHECK(find_artefacts(family, {512, 64, 128}).xclbin == files.xclbin);
  CHECK(find_artefacts(family, {512, 64, 128}).stream == nullptr);
}

TEST_CASE("a manifest reads back as it was written") {
  for (const Toolchain toolchain : {Toolchain::iron, Toolchain::whole_array}) {
    const ScratchFolder folder;
    const Design design{.device = npu2,
                        .columns = 8,
                        .format = Format::bfp16,
                        .b_layout = BLayout::row,
                        .rounding = Rounding::floor};
    Manifest manifest = gpt2_manifest({design, toolchain, true});
    manifest.families[0].enabled = false;
    manifest.families[1].problems[0].roles.push_back({"\"quoted\"\n\\ 層", 7});
    write_manifest(folder.path(), manifest);
    CHECK(read_manifest(folder.path()).families == manifest.families);
    CHECK_ERROR(check_bundle(read_manifest(folder.path())), "is not built yet: run");

    seal(manifest, folder);
    write_manifest(folder.path(), manifest);
    const Manifest built = read_manifest(folder / "manifest.json");
    check_bundle(built);
    CHECK(built.toolchain == toolchain);
    CHECK(built.families == manifest.families);

    const Family& family = built.families[1];
    const LaunchArtefacts files = find_artefacts(family, family.builds.back().launch);
    for (const Artefact* artefact : {files.xclbin, files.stream}) {
      fs::remove(built.path_of(*artefact));
      CHECK_ERROR(check_bundle(built), (artefact->file + " is missing").c_str());
      folder.file(artefact->file, "other");
      CHECK_ERROR(check_bundle(built), (artefact->file + " has the wrong SHA-256").c_str());
      folder.file(artefact->file, artefact->file);
    }
  }
}

TEST_CASE("each fault in a file has its own message") {
  const std::string good = read_file(frozen() / "manifest.json", 1 << 16);
  const std::size_t xclbin_at = good.find("\"xclbin\"");
  const std::string xclbin_line = good.substr(xclbin_at, good.find('\n', xclbin_at) - xclbin_at);
  const std::vector<std::array<std::string, 3>> faults{
      {R"("version": 1)", R"("version": 3, "novelty": 0)", "version 3 manifest"},
      {R"("version": 1)", R"("version": 2)", "families[0].design lacks"},
      {R"(["bf16_matmul"])", R"(["bfp16_matmul"])", "'bfp16_matmul', which npu1 lacks"},
      {R"(["bf16_matmul"])", R"(["fp8_matmul"])", "'fp8_matmul', which this release does not know"},
      {R"(["bf16_matmul"])", "[]", "must list 'bf16_matmul'"},
      {"npu1_bf16", "npu2_bf16", "its arithmetic is 'npu2_bf16'"},
      {"wide.xclbin", "../wide.xclbin", "'../wide.xclbin' is not a bare file name"},
      {"small.bin", R"(build\\small.bin)", "is not a bare file name"},
      {R"("rows": [1, 4096],)", "", "names a file but no rows"},
      {xclbin_line, "", "has rows 1 to 4096 but no xclbin file"},
      {"[1, 4096]", "[0, 4096]", "rows[0] must be a whole number from 1 to 2147483647, not 0"},
      {"[1, 4096]", "[9, 8]", "rows 9 to 8 are out of bounds"},
      {"[1, 4096]", "[1, 2147483648]", "rows[1] must be a whole number from 1 to"},
      {"[1, 4096]", "[1]", "families[0].rows must be an array of 2"},
      {R"("columns")", R"("colums")", "families[0].design has an unknown field 'colums'"},
      {R"("columns": 4)", R"("columns": 8)", "npu1 cannot use 8 columns"},
      {R"("calls": 3)", R"("calls": 2.5)", "roles[0].calls must be a whole number"},
      {"true", "[[true]]", "must be true or false, not an array"},
      {"ba78", "BA78", "64 lower-case hex digits"},
      {R"("frozen")", "null", "the toolchain has no version"},
      {R"("iron")", R"("whole_array")", "wide.xclbin is misplaced"},
      {R"("launch": [256, 64, 128])", R"("launch": [256, 64, 256])", "is a duplicate"},
      {"[0, 0, 256]", "[0, 0, 128]", "do not cover it"},
      {"[1, 2]}", "[2, 2]}", "do not cover it"},
      {"[200, 64, 300]", "[200, 64, 400]", "do not cover it"},
      {"[200, 64, 300]", "[200, 64, 100]", "do not cover it"},
      {"[256, 64, 384]", "[2147483392, 64, 384]", "do not cover it"},
      {R"("wide")", R"("auto")", "cannot be named 'auto'"},
      {"\n}", "", "not valid JSON"},
  };
  const ScratchFolder folder;
  for (const auto& fault : faults) {
    CHECK_ERROR(read_manifest(folder.file("m.json", replaced(good, fault[0], fault[1]))), fault[2].c_str());
  }
  CHECK(read_manifest(folder.file("m.json", "\xEF\xBB\xBF" + replaced(good, "\n", "\r\n"))).built());
}

TEST_CASE("what could not be read back is not written") {
  const ScratchFolder folder;
  const Manifest good = gpt2_manifest({.narrow_family = true});
  const auto write_changed = [&](auto change) {
    Manifest manifest = good;
    change(manifest.families[0]);
    write_manifest(folder.path(), manifest);
  };
  CHECK_ERROR(write_changed([](Family& f) { f.rows.last = 65; }),
              "'narrow' and 'wide' overlap in rows 65 to 65");
  CHECK_ERROR(write_changed([](Family& f) { f.name = "wide"; }), "two families are named 'wide'");
  CHECK_ERROR(write_changed([](Family& f) { f.design.device = npu2; }), "differs from the first family's");
  CHECK_ERROR(write_changed([](Family& f) { f.problems.push_back(f.problems[0]); }), "twice");
  CHECK_ERROR(write_changed([](Family& f) { f.problems[0].launches.clear(); }), "do not cover it");
  CHECK(folder.entry_count() == 0);

  Manifest built = read_manifest(frozen());
  built.families[0].builds.pop_back();
  CHECK_ERROR(to_json(built), "the launch 256x64x128 has no stream file");
}

TEST_CASE("requests for one shape are merged and senseless ones refused") {
  using Requests = std::vector<ProblemRequest>;
  const Manifest manifest =
      make_manifest(Requests{{{5, 6, 7}, {{"a", 1}}}, {{8, 8, 8}}, {{5, 6, 7}, {{"b", 2}}}});
  REQUIRE(manifest.families.at(0).problems.size() == 2);
  CHECK(manifest.families[0].problems[0].roles == std::vector<ProblemRole>{{"a", 1}, {"b", 2}});
  CHECK(launch_shapes(manifest.families[0]) == std::vector<Shape>{{256, 64, 128}});
  CHECK_ERROR(make_manifest({}), "needs a shape");
  CHECK_ERROR(make_manifest(Requests{{{5, 0, 7}}}), "5x0x7 is empty");
  CHECK_ERROR(make_manifest(Requests{{{100000, 50000, 100000}}}), "at most 16384 launches");
  CHECK_ERROR(gpt2_manifest({{.c_buffers = 1}, Toolchain::whole_array}), "two C buffers");
  CHECK_ERROR(gpt2_manifest({.design = {.tile = {16, 64, 32}}, .narrow_family = true}), "already narrow");
}

TEST_CASE("whole_array gets legal launches of an even number of row blocks") {
  for (const Index tile_rows : {32, 64}) {
    const Design design{.tile = {tile_rows, 64, 32}};
    const Manifest manifest = gpt2_manifest({design, Toolchain::whole_array, true});
    for (const Family& family : manifest.families) {
      for (const Shape launch : launch_shapes(family)) {
        CHECK(launch.m % (2 * 4 * family.design.tile.m) == 0);
        CHECK_FALSE(launch_violation(launch, family.design));
      }
    }
  }
}

}  // namespace
}  // namespace xdna_gemm::test
