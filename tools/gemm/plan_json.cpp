#include "support/plan_json.hpp"

#include <algorithm>

#include "gemm/plan_report.hpp"
#include "gemm/streamed_json.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::cli {
namespace {

// About 130 MB of JSON.
constexpr Index max_printed_events = Index{1} << 20;

void check_json_can_list_transfers(const Plan& plan) {
  Index events = 0;
  for (const auto& [launch, count] : launch_kinds(plan)) {
    events += count * std::ssize(make_schedule(launch.problem, plan.design));
  }
  if (events > max_printed_events) {
    fail(ErrorCode::invalid_argument,
         "{} has {} transfers and waits, and --json lists at most {}: add --no-transfers",
         to_string(plan.problem), events, max_printed_events);
  }
}

OrderedJson json_preamble(const Design& design) {
  const MemoryUse memory = memory_use(design);
  return {{"version", plan_json_version},
          {"design", design},
          {"memory", {{"core_bytes", memory.core_bytes}, {"memory_tile_bytes", memory.memory_tile_bytes}}}};
}

OrderedJson roles_json(const Product& product) {
  OrderedJson roles = OrderedJson::array();
  for (const auto& [name, pass, layer, calls] : product.roles) {
    roles.push_back({{"name", name},
                     {"layer", layer ? OrderedJson(to_string(*layer)) : OrderedJson()},
                     {"pass", to_string(pass)},
                     {"calls", calls}});
  }
  return roles;
}

void print_plan_object(OrderedJson head, const Plan& plan, bool transfers) {
  head.update(plan_summary_json(plan));
  head["estimate"] = estimate_plan(plan);
  const auto launch_json = [&](const Launch& launch) {
    const LaunchBytes bytes = launch_bytes(launch.problem, plan.design);
    OrderedJson json = launch;
    json["buffer_bytes"] = {bytes.a, bytes.b, bytes.c};
    for (const Operand operand : {Operand::a, Operand::b, Operand::c})
      json["layouts"].push_back(operand_layout(operand, launch.problem, plan.design));
    json["traffic_bytes"] = bytes.traffic;
    if (transfers) json.update(schedule_json(make_schedule(launch.problem, plan.design)));
    return json;
  };
  StreamedJson(head).list("launches", plan.launches, launch_json).close();
}

}  // namespace

void print_plan_json(const Plan& plan, bool transfers) {
  if (transfers) check_json_can_list_transfers(plan);
  print_plan_object(json_preamble(plan.design), plan, transfers);
}

void print_step_json(const Step& step, bool transfers) {
  if (transfers) std::ranges::for_each(step.gemms, check_json_can_list_transfers, &PlannedGemm::plan);
  OrderedJson head = json_preamble(step.design);
  head["model"] = nullptr;
  if (const auto& model = step.model) {
    head["model"] = {{"layers", model->layers()},
                     {"channels", model->channels},
                     {"vocabulary", model->vocabulary},
                     {"padded_vocabulary", model->padded_vocabulary},
                     {"tokens", step.tokens}};
  }
  head["step"] = {{"calls", step.calls},
                  {"launches", step.launches},
                  {"flops", step.flops},
                  {"padding_waste", step.padding_waste()},
                  {"estimate", step.estimate}};
  const auto print_planned = [&](const PlannedGemm& planned) {
    print_plan_object({{"roles", roles_json(planned.gemm)}, {"calls", planned.gemm.calls()}}, planned.plan,
                      transfers);
  };
  StreamedJson(head).printed_list("plans", step.gemms, print_planned).close();
}

void print_tuning_json(const Tuning& tuning) {
  const auto ranked_json = [](const RankedDesign& ranked) -> OrderedJson {
    return {{"design", ranked.design}, {"launches", ranked.launches}, {"estimate", ranked.estimate}};
  };
  StreamedJson({{"version", plan_json_version},
                {"legal_designs", tuning.legal_designs},
                {"start", ranked_json(tuning.start)}})
      .list("best", tuning.best, ranked_json)
      .close();
}

}  // namespace xdna_gemm::cli
