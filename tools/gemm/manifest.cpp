// xdna-gemm manifest: what to build for a model's training step, or for a list of shapes.
#include "xdna_gemm/manifest.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "common/outputs.hpp"
#include "gemm/commands.hpp"
#include "gemm/model_choice.hpp"
#include "gemm/tuning.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::cli {
namespace {

namespace fs = std::filesystem;

// whole_array takes row blocks in pairs, and a pair of these pads no more than one block of the default tile.
constexpr std::string_view whole_array_tile = "32x64x32";

bool looks_like_shape(const std::string& target) {
  return target.find_first_not_of("0123456789xX") == std::string::npos;
}

// Generation runs the forward pass on one token at a time.
void add_generation(std::vector<ProblemRequest>& requests, const ModelDescription& model) {
  for (const WorkloadGemm& gemm : training_workload(model, 1, Weights::frozen)) {
    for (const Role& role : gemm.roles) {
      if (role.pass != Pass::forward) continue;
      requests.push_back({gemm.shape, {{fmt::format("generate {}", to_string(role.layer)), role.calls}}});
    }
  }
}

std::vector<ProblemRequest> model_requests(const std::string& target, const ManifestCommand& command,
                                           bool generates) {
  const ModelDescription model = find_model(target);
  const Index tokens =
      step_tokens(command.batch.value_or(default_batch), command.context.value_or(default_context));
  std::vector<ProblemRequest> requests = problem_requests(npu_workload(model, tokens, command.lora_rank));
  if (generates) add_generation(requests, model);
  return requests;
}

std::vector<ProblemRequest> chosen_requests(const ManifestCommand& command, bool generates) {
  const std::vector<std::string>& targets = command.targets;
  if (targets.empty()) return model_requests("gpt2", command, generates);
  if (targets.size() == 1 && !looks_like_shape(targets[0]))
    return model_requests(targets[0], command, generates);
  std::vector<ProblemRequest> requests;
  requests.reserve(targets.size());
  for (const std::string& target : targets) requests.push_back({parse_shape(target)});
  if (command.batch || command.context || command.lora_rank) {
    fail(ErrorCode::invalid_argument,
         "--lora-rank, --batch and --context apply to a model, not to shapes: drop them");
  }
  return requests;
}

ManifestOptions chosen_options(const ManifestCommand& command) {
  const Toolchain toolchain = parse_toolchain(command.toolchain);
  DesignFlags flags = command.design;
  if (toolchain == Toolchain::whole_array) flags.given.try_emplace("tile", whole_array_tile);
  return {.design = flags.design(), .toolchain = toolchain, .narrow_family = command.narrow};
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
  ManifestOptions options = chosen_options(command);
  if (command.tune) {
    // Generation runs on the narrow family, so it has no say in the wide one's design.
    const Tuning tuning = tune_designs(chosen_requests(command, false), {options, command.given});
    print_tuning(command.output_path && !command.json ? stdout : stderr, tuning);
    options.design = tuning.best.front().design;
  }
  const Manifest manifest = make_manifest(chosen_requests(command, command.narrow), options);
  if (command.output_path) {
    const fs::path file = prepare_manifest_file(*command.output_path);
    for (const std::string& target : command.targets)
      refuse_overwriting(file, {target, fs::path(target) / "config.json"});
    write_manifest(file, manifest);
    if (!command.json) print_summary(manifest, file);
  }
  if (command.json || !command.output_path) fmt::print("{}", to_json(manifest));
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
