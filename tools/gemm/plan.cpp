// xdna-gemm plan: how a design runs one shape, or every GEMM of a training step.
#include "xdna_gemm/plan.hpp"

#include <fmt/format.h>

#include <cctype>
#include <string>
#include <utility>
#include <vector>

#include "src/base/fail.hpp"
#include "tools/common/outputs.hpp"
#include "tools/gemm/commands.hpp"
#include "tools/gemm/plan_page.hpp"
#include "tools/gemm/plan_report.hpp"
#include "tools/gemm/tuning.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/placement.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::cli {
namespace {

Step plan_step(const Gpt2Shape& model, const Design& design) {
  Step step{model, design};
  for (const WorkloadGemm& gemm : training_workload(model)) {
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
                                        step.model.layers, step.model.channels, step.model.tokens);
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

Gpt2Shape chosen_model(const PlanCommand& command) {
  ModelFlags model = command.model;
  if (!command.target.empty()) model.name = command.target;
  if (command.batch_given) model.tokens = step_tokens(command.batch, command.context);
  return model.shape();
}

void report_step(const PlanCommand& command) {
  if (command.stream_path)
    fail(ErrorCode::invalid_argument, "--stream needs one shape, such as 256x768x2304");
  const Gpt2Shape model = chosen_model(command);
  if (command.tune) {
    const Tuning tuning = tune_for(problem_requests(training_workload(model)), command);
    if (command.html_path) write_step_page(plan_step(model, tuning.best.front().design), *command.html_path);
    report_tuning(tuning, command.json);
    return;
  }
  const Step step = plan_step(model, command.design.design());
  if (command.html_path) write_step_page(step, *command.html_path);
  (command.json ? print_step_json : print_step_text)(step, command.transfers.value_or(false));
}

}  // namespace

ExitStatus execute(const PlanCommand& command) {
  if (command.html_path && command.stream_path)
    refuse_overwriting(*command.html_path, {*command.stream_path});
  const bool names_model =
      command.target.empty() || std::isalpha(static_cast<unsigned char>(command.target[0])) != 0;
  if (names_model) {
    report_step(command);
  } else {
    report_shape(command);
  }
  if (command.json) fmt::print("\n");
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
