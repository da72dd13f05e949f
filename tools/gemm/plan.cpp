// xdna-gemm plan: how a design runs one shape, or every GEMM of a training step.
#include "xdna_gemm/plan.hpp"

#include <fmt/format.h>

#include <string>
#include <utility>
#include <vector>

#include "common/outputs.hpp"
#include "gemm/commands.hpp"
#include "gemm/plan_page.hpp"
#include "gemm/plan_report.hpp"
#include "gemm/target.hpp"
#include "gemm/tuning.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/placement.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::cli {
namespace {

// The manifest's family, if it has this design. Its launches are those that would run.
const Family* listed_family(const TrainingStep& chosen, const Design& design) {
  if (!chosen.manifest) return nullptr;
  const Family& family = main_family(*chosen.manifest, chosen.products);
  return family.design == design ? &family : nullptr;
}

Toolchain toolchain_for(const TrainingStep& chosen, const Design& design) {
  return chosen.manifest && listed_family(chosen, design) != nullptr ? chosen.manifest->toolchain
                                                                     : Toolchain::builtin;
}

Step plan_step(const TrainingStep& chosen, const Design& design) {
  const Family* const family = listed_family(chosen, design);
  const Toolchain toolchain = toolchain_for(chosen, design);
  Step step{chosen.model, chosen.tokens, design};
  for (const Product& gemm : chosen.products) {
    Plan plan = family != nullptr ? make_plan(gemm.shape, *family, toolchain) : make_plan(gemm.shape, design);
    step.calls += gemm.calls();
    step.launches += gemm.calls() * std::ssize(plan.launches);
    step.flops += static_cast<double>(gemm.calls()) * plan.problem.flops();
    step.padded_flops += static_cast<double>(gemm.calls()) * plan.padded.flops();
    add_estimate(step.estimate, estimate_plan(plan), gemm.calls());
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
  for (const auto& [gemm, plan] : step.gemms) entries.push_back({&plan, listed_roles(gemm), gemm.calls()});
  std::string title = "a training step";
  if (const auto& model = step.model)
    title +=
        fmt::format(": {} layers, {} channels, {} tokens", model->layers(), model->channels, step.tokens);
  write_file(path, plan_page(title, step.design, entries));
}

void report_tuning(const Tuning& tuning, bool json) {
  if (json) return print_tuning_json(tuning);
  print_tuning(stdout, tuning);
}

void report_shape(Shape problem, const PlanCommand& command) {
  if (command.tune) {
    const Tuning tuning =
        tune_designs(std::vector{ProblemRequest{problem}}, {{command.design.design()}, command.given});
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

void report_step(const Target& target, const PlanCommand& command) {
  if (command.stream_path)
    fail(ErrorCode::invalid_argument, "--stream needs one shape, such as 256x768x2304");
  const TrainingStep chosen = training_step(target, command.model, command.design);
  const Design design = with_defaults(command.design, chosen).design();
  if (command.tune) {
    const Tuning tuning =
        tune_designs(as_requests(chosen.products), {{design, toolchain_for(chosen, design)}, command.given});
    if (command.html_path) write_step_page(plan_step(chosen, tuning.best.front().design), *command.html_path);
    report_tuning(tuning, command.json);
    return;
  }
  const Step step = plan_step(chosen, design);
  if (command.html_path) write_step_page(step, *command.html_path);
  (command.json ? print_step_json : print_step_text)(step, command.transfers.value_or(false));
}

}  // namespace

ExitStatus execute(const PlanCommand& command) {
  if (command.html_path && command.stream_path)
    refuse_overwriting(*command.html_path, {*command.stream_path});
  const Target target = find_target(command.targets, command.model);
  if (command.html_path) refuse_overwriting(*command.html_path, target.files());
  if (target.kind == Target::Kind::shapes) {
    report_shape(target.shapes.front(), command);
  } else {
    report_step(target, command);
  }
  if (command.json) fmt::print("\n");
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
