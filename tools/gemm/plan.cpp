// xdna-gemm plan: how a design runs one shape, or every GEMM of a training step.
#include "xdna_gemm/plan.hpp"

#include <fmt/format.h>

#include <cctype>
#include <string>
#include <utility>
#include <vector>

#include "common/outputs.hpp"
#include "gemm/commands.hpp"
#include "gemm/model_choice.hpp"
#include "gemm/plan_page.hpp"
#include "gemm/plan_report.hpp"
#include "gemm/tuning.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/placement.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::cli {
namespace {

struct ChosenStep {
  ModelDescription model;
  Index tokens = 0;
  std::vector<WorkloadGemm> workload;
};

Step plan_step(const ChosenStep& chosen, const Design& design) {
  Step step{chosen.model, chosen.tokens, design};
  for (const WorkloadGemm& gemm : chosen.workload) {
    Plan plan = make_plan(gemm.shape, design);
    step.calls += gemm.calls;
    step.launches += gemm.calls * std::ssize(plan.launches);
    step.flops += static_cast<double>(gemm.calls) * plan.problem.flops();
    step.padded_flops += static_cast<double>(gemm.calls) * plan.padded.flops();
    add_estimate(step.estimate, estimate_plan(plan), gemm.calls);
    step.gemms.push_back({gemm, std::move(plan)});
  }
  return step;
}

void write_first_stream(const Plan& plan, const std::string& path) {
  if (plan.launches.empty()) {
    fail(ErrorCode::invalid_argument, "{} is empty, so it has no instruction stream",
         to_string(plan.problem));
  }
  write_stream_file(
      path, encode_stream(plan.launches.front().problem, plan.design, default_placement(plan.design)));
}

void write_shape_page(const Plan& plan, const std::string& path) {
  const PageEntry entry{&plan};
  write_file(path, plan_page(to_string(plan.problem), plan.design, {&entry, 1}));
}

void write_step_page(const Step& step, const std::string& path) {
  std::vector<PageEntry> entries;
  entries.reserve(step.gemms.size());
  for (const auto& [gemm, plan] : step.gemms) entries.push_back({&plan, listed_roles(gemm), gemm.calls});
  const std::string title = fmt::format("a training step: {} layers, {} channels, {} tokens",
                                        step.model.layers(), step.model.channels, step.tokens);
  write_file(path, plan_page(title, step.design, entries));
}

void report_tuning(const Tuning& tuning, bool json) {
  if (json) return print_tuning_json(tuning);
  print_tuning(stdout, tuning);
}

Tuning tune_for(std::span<const ProblemRequest> requests, const PlanCommand& command) {
  return tune_designs(requests, {.start = {command.design.design()}, .keep = command.given});
}

void report_shape(const PlanCommand& command) {
  const Shape problem = parse_shape(command.target);
  if (command.describes_model) {
    fail(ErrorCode::invalid_argument, "{} is one shape, so the Model options do not apply: drop it or them",
         command.target);
  }
  if (command.tune) {
    const Tuning tuning = tune_for(std::vector{ProblemRequest{problem}}, command);
    if (command.html_path)
      write_shape_page(make_plan(problem, tuning.best.front().design), *command.html_path);
    report_tuning(tuning, command.json);
    return;
  }
  const Plan plan = make_plan(problem, command.design.design());
  if (command.html_path) write_shape_page(plan, *command.html_path);
  if (command.stream_path) write_first_stream(plan, *command.stream_path);
  (command.json ? print_plan_json : print_plan_text)(plan, command.transfers.value_or(command.json));
}

ModelDescription chosen_model(const PlanCommand& command) {
  ModelFlags flags = command.model;
  if (!command.target.empty()) flags.name = command.target;
  if (!names_config(flags.name)) return describe_gpt2(flags.shape());
  if (flags.layers || flags.channels || flags.vocabulary)
    fail(ErrorCode::invalid_argument,
         "{} fixes the model's sizes: drop --layers, --channels and --vocabulary", flags.name);
  return find_model(flags.name);
}

ChosenStep chosen_step(const PlanCommand& command) {
  const ModelDescription model = chosen_model(command);
  const Index tokens =
      command.batch_given ? step_tokens(command.batch, command.context) : command.model.tokens;
  return {model, tokens, npu_workload(model, tokens, command.lora_rank)};
}

void report_step(const PlanCommand& command) {
  if (command.stream_path)
    fail(ErrorCode::invalid_argument, "--stream needs one shape, such as 256x768x2304");
  const ChosenStep chosen = chosen_step(command);
  if (command.tune) {
    const Tuning tuning = tune_for(problem_requests(chosen.workload), command);
    if (command.html_path) write_step_page(plan_step(chosen, tuning.best.front().design), *command.html_path);
    report_tuning(tuning, command.json);
    return;
  }
  const Step step = plan_step(chosen, command.design.design());
  if (command.html_path) write_step_page(step, *command.html_path);
  (command.json ? print_step_json : print_step_text)(step, command.transfers.value_or(false));
}

}  // namespace

ExitStatus execute(const PlanCommand& command) {
  if (command.html_path && command.stream_path)
    refuse_overwriting(*command.html_path, {*command.stream_path});
  if (command.html_path && names_config(command.target))
    refuse_overwriting(*command.html_path,
                       {command.target, std::filesystem::path(command.target) / "config.json"});
  const bool names_model =
      command.target.empty() || std::isalpha(static_cast<unsigned char>(command.target[0])) != 0 ||
      (command.target.find_first_not_of("0123456789xX") != std::string::npos && names_config(command.target));
  if (names_model) {
    report_step(command);
  } else {
    report_shape(command);
  }
  if (command.json) fmt::print("\n");
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
