// xdna-gemm manifest: what to build for a model's training step, or for a list of shapes.
#include "xdna_gemm/manifest.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "common/outputs.hpp"
#include "gemm/commands.hpp"
#include "gemm/target.hpp"
#include "gemm/tuning.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::cli {
namespace {

namespace fs = std::filesystem;

// whole_array takes row blocks in pairs, and a pair of these pads no more than one block of the default tile.
constexpr std::string_view whole_array_tile = "32x64x32";

DesignFlags chosen_design(const ManifestCommand& command) {
  DesignFlags flags = command.design;
  if (parse_toolchain(command.toolchain) == Toolchain::whole_array)
    flags.given.try_emplace("tile", whole_array_tile);
  return flags;
}

void print_summary(const Manifest& manifest, const fs::path& file) {
  fmt::print("wrote {}, for {}\n", file.string(), to_string(manifest.toolchain));
  for (const Family& family : manifest.families) {
    fmt::print("{}: {}\n  rows {} to {}; problems: {}; launch shapes to compile: {}\n", family.name,
               to_string(family.design), family.rows.first, family.rows.last, family.problems.size(),
               launch_shapes(family).size());
  }
}

}  // namespace

ExitStatus execute(const ManifestCommand& command) {
  ManifestOptions options{.design = chosen_design(command).design(),
                          .toolchain = parse_toolchain(command.toolchain),
                          .narrow_family = command.narrow};
  const Target target = find_target(command.targets, command.model);
  if (target.kind == Target::Kind::manifest) {
    fail(ErrorCode::invalid_argument,
         "{} is a manifest already: give a model or shapes, or cost it with plan", target.name);
  }
  TrainingStep step = training_step(target, command.model, chosen_design(command));
  if (command.tune) {
    // Generation runs on the narrow family, so it has no say in the wide one's design.
    const Tuning tuning = tune_designs(as_requests(step.products), {options, command.given});
    print_tuning(command.output_path && !command.json ? stdout : stderr, tuning);
    options.design = tuning.best.front().design;
    if (step.model) step = training_step(*step.model, command.model, options.design);
  }
  if (command.narrow && step.model)
    std::ranges::copy(generation_products(*step.model), std::back_inserter(step.products));
  const Manifest manifest = make_manifest(as_requests(step.products), options);
  if (command.output_path) {
    const fs::path file = prepare_manifest_file(*command.output_path);
    refuse_overwriting(file, target.files());
    write_manifest(file, manifest);
    if (!command.json) print_summary(manifest, file);
  }
  if (command.json || !command.output_path) fmt::print("{}", to_json(manifest));
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
