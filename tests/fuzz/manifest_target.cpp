// The input is a manifest.json, in a folder that holds the files of the stored version 1 bundle.
#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "xdna_gemm/family.hpp"

namespace xdna_gemm::fuzz {
namespace {

constexpr const char* stored_bundle = XDNA_GEMM_SOURCE_DIR "/tests/manifest/version1";

std::vector<std::string> manifest_seeds() {
  const ProblemRequest requests[] = {{{8, 64, 100}, {{"forward", 2}}}, {{300, 64, 9000}}};
  Manifest per_shape = read_manifest(stored_bundle);
  per_shape.toolchain = Toolchain::whole_array;
  Family& family = per_shape.families.front();
  for (BuiltLaunch& build : family.builds) build.xclbin = family.xclbin;
  family.xclbin.reset();
  return {contents_of(std::filesystem::path(stored_bundle) / manifest_file_name), to_json(per_shape),
          to_json(make_manifest(requests, {.narrow_family = true})),
          to_json(make_manifest({requests, 1}, {.design = {.device = npu2, .format = Format::bfp16}}))};
}

// As a backend uses it.
void plan_with(const Manifest& manifest, Shape shape, FamilyChooser& chooser) {
  const Family& family = manifest.families.at(chooser.choose(shape));
  const Plan plan = make_plan(shape, family, manifest.toolchain);
  double flops = 0;
  for (const Launch& launch : plan.launches) flops += launch.problem.flops();
  require(flops >= shape.flops() * (1 - 1e-9), "the launches cover the product");
  for (const LaunchKind& kind : launch_kinds(plan)) {
    require(!launch_violation(kind.first.problem, family.design), "a launch keeps the limits");
    require(!manifest.built() || find_artefacts(family, kind.first.problem).xclbin != nullptr,
            "a launch has an xclbin");
  }
}

bool run_manifest(std::string_view input) {
  const std::filesystem::path folder = scratch() / "bundle";
  if (!std::filesystem::exists(folder)) std::filesystem::copy(stored_bundle, folder);
  scratch().file("bundle/manifest.json", input);
  Manifest manifest;
  if (refusal([&] { manifest = read_manifest(folder); })) return false;

  const Manifest again = read_manifest(scratch().file("out.json", to_json(manifest)));
  require(again.families == manifest.families && again.toolchain == manifest.toolchain &&
              again.toolchain_version == manifest.toolchain_version,
          "a manifest survives writing and reading");
  refusal([&] { check_bundle_designs(manifest); });
  refusal([&] {
    FamilyChooser chooser(manifest);
    plan_with(manifest, {70, 200, 500}, chooser);
    for (const Family& family : manifest.families) plan_with(manifest, family.problems.back().shape, chooser);
  });
  return true;
}

}  // namespace

const Target manifest_target{"manifest", manifest_seeds, run_manifest, true};

}  // namespace xdna_gemm::fuzz
