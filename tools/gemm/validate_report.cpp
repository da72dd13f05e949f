// What validate prints.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "gemm/validate.hpp"
#include "gemm/work.hpp"
#include "xdna_gemm/doctor.hpp"

namespace xdna_gemm::cli {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

std::string align_columns(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}", row[0], widths[0]);
    for (std::size_t i = 1; i < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
    text += '\n';
  }
  return text;
}

Row to_row(const SizeResult& result) {
  return {to_string(result.gemm.shape),
          result.weight_products > 0 ? fmt::format("{} real", result.weight_products) : result.worst_input,
          result.plan ? fmt::format("{:.1f}%", 100 * result.plan->padding_waste) : "-",
          result.plan ? std::to_string(result.plan->launches) : "-",
          fmt::format("{:.1f}", gflops(result.gemm.shape, result.seconds)),
          fmt::format("{:.2e}", result.divergence),
          std::to_string(result.differing_elements),
          fmt::format("{:.2e}", result.error.share_of_bound),
          result.inexact_rows == 0 ? "exact" : "WRONG",
          result.misses().empty() ? "ok" : "MISS"};
}

std::string describe_arithmetic(const Context& context) {
  const auto arithmetic = arithmetic_of(context);
  if (!arithmetic) return "f32 sums in the CPU's own order, not an NPU's bits";
  const ArithmeticInfo& info = describe(*arithmetic);
  return fmt::format("{}, {}: {}", info.name, to_string(info.evidence), info.evidence_detail);
}

Json to_json(const Shape& shape) { return {shape.m, shape.k, shape.n}; }

Json to_json(const Context& context) {
  Json arithmetic;
  if (const auto known = arithmetic_of(context)) {
    const ArithmeticInfo& info = describe(*known);
    arithmetic = {{"name", info.name},
                  {"evidence", to_string(info.evidence)},
                  {"evidence_detail", info.evidence_detail}};
  }
  Json families = Json::object();
  for (const FamilyUse& use : context.families_used()) families[use.name] = use.products;
  return {{"backend", to_string(context.backend())},
          {"backend_reason", context.backend_reason()},
          {"families", families},
          {"device", context.design().device.name},
          {"rounding", to_string(context.design().rounding)},
          {"arithmetic", arithmetic},
          {"format", to_string(context.design().format)},
          {"cpu_target", context.cpu_target()},
          {"threads", context.threads()}};
}

Json to_json(const SizeResult& result) {
  return {{"problem", to_json(result.gemm.shape)},
          {"roles", result.gemm.role_names()},
          {"weight_products", result.weight_products},
          {"padded", result.plan ? to_json(result.plan->padded) : Json()},
          {"padding_waste", result.plan ? Json(result.plan->padding_waste) : Json()},
          {"launch_count", result.plan ? Json(result.plan->launches) : Json()},
          {"warm_up_runs", result.warm_up_runs},
          {"seconds", result.seconds},
          {"gflops", gflops(result.gemm.shape, result.seconds)},
          {"divergence", result.divergence},
          {"differing_elements", result.differing_elements},
          {"bound", {{"relative", result.error.bound.relative}, {"absolute", result.error.bound.absolute}}},
          {"error_over_bound", result.error.share_of_bound},
          {"sampled_elements", result.error.elements},
          {"inexact_rows", result.inexact_rows},
          {"misses", result.misses()},
          {"diagnosis", result.diagnosis ? Json::parse(to_json(*result.diagnosis)) : Json()}};
}

}  // namespace

std::string text_report(const std::vector<SizeResult>& results, const Context& subject,
                        const Context& baseline) {
  std::vector<Row> rows{{"M x K x N", "B", "padding", "launches", "GFLOP/s", "divergence", "differ",
                         "error/bound", "integers", "result"}};
  std::string misses;
  for (const SizeResult& result : results) {
    rows.push_back(to_row(result));
    for (const std::string& miss : result.misses()) {
      misses += fmt::format("MISS {}: {}\n", to_string(result.gemm.shape), miss);
    }
    if (result.diagnosis) misses += fmt::format("     diagnosis: {}\n", to_string(*result.diagnosis));
  }
  const auto passed =
      std::ranges::count_if(results, [](const auto& result) { return result.misses().empty(); });
  return fmt::format(
      "Checking {subject}\n\n{table}\n"
      "backend            {reason}\n"
      "arithmetic         {arithmetic}\n"
      "padding, launches  {plan}\n"
      "GFLOP/s            the best of {runs} runs on this backend, from f32 inputs\n"
      "divergence         relative L2 distance from {baseline} on {baseline_backend}, over every element\n"
      "differ             elements that are not equal to those; none may if both have one arithmetic\n"
      "error/bound        the worst against f64, on up to {lines} rows x {lines} columns with the edges; at "
      "most 1\n"
      "integers           small-integer inputs, with every element checked exactly\n\n"
      "{misses}{passed} of {count} sizes passed.\n",
      fmt::arg("subject", describe(subject)), fmt::arg("arithmetic", describe_arithmetic(subject)),
      fmt::arg("reason", subject.backend_reason()), fmt::arg("table", align_columns(rows)),
      fmt::arg("plan", subject.design().format == Format::f32 ? "none: no NPU runs f32"
                                                              : "planned for " + to_string(subject.design())),
      fmt::arg("runs", timed_runs),
      fmt::arg("baseline", arithmetic_of(baseline) ? describe(*arithmetic_of(baseline)).name
                                                   : to_string(baseline.design().format)),
      fmt::arg("baseline_backend", to_string(baseline.backend())), fmt::arg("lines", sampled_lines),
      fmt::arg("misses", misses), fmt::arg("passed", passed), fmt::arg("count", results.size()));
}

std::string json_report(const std::vector<SizeResult>& results, const Context& subject,
                        const Context& baseline) {
  Json report{{"version", 1},
              {"library_version", version()},
              {"passed", all_passed(results)},
              {"subject", to_json(subject)},
              {"baseline", to_json(baseline)},
              {"sizes", Json::array()}};
  for (const SizeResult& result : results) report["sizes"].push_back(to_json(result));
  if (subject.backend() == Backend::xrt) {
    for (const Diagnosis& diagnosis : diagnose()) report["machine"][diagnosis.check] = diagnosis.finding;
  }
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace xdna_gemm::cli
