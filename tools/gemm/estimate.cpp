// xdna-gemm estimate: whether an NPU would speed up a model's training on this machine, and with which
// design.
#include <fmt/format.h>

#include <algorithm>

#include "common/progress.hpp"
#include "gemm/commands.hpp"
#include "gemm/target.hpp"
#include "support/fail.hpp"
#include "support/plan_json.hpp"
#include "xdna_gemm/forecast.hpp"

namespace xdna_gemm::cli {
namespace {

constexpr double within_the_error = 1.15;

struct Candidate {
  Design design;
  std::string options;  // that choose it
  Forecast step;
};

// The one that was asked for, and then the device's fast design for each of its formats.
std::vector<Candidate> candidates_beside(const Design& asked, const std::string& asked_by) {
  std::vector<Candidate> candidates{{asked, asked_by}};
  for (const Format format : {Format::bf16, Format::bfp16}) {
    if (asked.device.support(required_capability(format)) == Support::absent) continue;
    const Design fast = fast_design(asked.device, format);
    const std::string options = fmt::format("--device {} --format {}", asked.device.name, to_string(format));
    if (fast == asked) {
      candidates.front().options = options;
    } else {
      candidates.push_back({fast, options});
    }
  }
  return candidates;
}

double seconds_on_cpu(std::span<const WorkloadGemm> workload, const ContextOptions& options) {
  return forecast(workload, {.threads = options.threads, .cpu_target = options.cpu_target}).cpu_seconds;
}

// The adapters are the same for every design. They are timed once, so that their noise cannot choose one.
void forecast_each(std::vector<Candidate>& candidates, const TrainingStep& training,
                   std::optional<Index> lora_rank, ContextOptions options) {
  const std::optional<ModelDescription>& model = training.model;
  const Progress progress("timing this CPU");
  const double adapters =
      model && lora_rank ? seconds_on_cpu(lora_workload(*model, training.tokens, *lora_rank), options) : 0;
  for (auto& [design, flags, step] : candidates) {
    std::vector<Product> products = training.products;
    double rest = adapters;
    if (design.format == Format::bfp16 && model && model->head_needs_bf16)
      rest += seconds_on_cpu(as_workload(take_layer(products, Layer::logits)), options);
    options.design = design;
    step = forecast(as_workload(products), options);
    for (double* seconds : {&step.cpu_seconds, &step.npu_seconds, &step.shared_seconds}) *seconds += rest;
  }
}

// The design that was asked for, unless another is clearly faster.
const Candidate& best_of(const std::vector<Candidate>& candidates) {
  const Candidate& fastest = *std::ranges::min_element(
      candidates, {}, [](const Candidate& each) { return each.step.shared_seconds; });
  return fastest.step.shared_seconds * within_the_error < candidates.front().step.shared_seconds
             ? fastest
             : candidates.front();
}

std::string recommendation(const Candidate& asked, const Candidate& best) {
  const double gain = asked.step.cpu_seconds / best.step.shared_seconds;
  if (gain < within_the_error) return "Stay on the CPU: this NPU would gain little or nothing here.";
  std::string text = fmt::format(
      "Use the NPU, with {} and --npu-share auto: the GEMMs should be about {:.1f} times as fast as on the "
      "CPU",
      best.options, gain);
  if (&best != &asked)
    text += fmt::format(", and {:.1f} times as fast as with the first design",
                        asked.step.shared_seconds / best.step.shared_seconds);
  return text + ".";
}

OrderedJson candidate_json(const Candidate& candidate, double cpu_seconds) {
  return {{"design", candidate.design},
          {"npu_seconds", candidate.step.npu_seconds},
          {"shared_seconds", candidate.step.shared_seconds},
          {"staging_seconds", candidate.step.staging_seconds},
          {"gain", cpu_seconds / candidate.step.shared_seconds}};
}

}  // namespace

ExitStatus execute(const EstimateCommand& command) {
  const TrainingStep training =
      training_step(find_target(command.targets, command.model), command.model, command.machine.design);
  if (const Shape& first = training.products.front().shape; first.flops() == 0)
    fail(ErrorCode::invalid_argument, "{} is empty, so there is nothing to estimate", to_string(first));
  ContextFlags machine = command.machine;
  machine.design = with_defaults(machine.design, training);
  const ContextOptions options = machine.options();
  const Context cpu(options);
  const bool design_is_listed =
      training.manifest && !command.machine.design.name && command.machine.design.given.empty();
  std::vector<Candidate> candidates =
      candidates_beside(options.design, design_is_listed ? "this manifest" : "the options given");
  forecast_each(candidates, training, command.model.lora_rank, options);
  const Candidate& asked = candidates.front();
  const Candidate& best = best_of(candidates);
  const double cpu_seconds = asked.step.cpu_seconds;
  if (command.json) {
    OrderedJson report{{"version", 1},
                       {"tokens", training.model ? OrderedJson(training.tokens) : OrderedJson()},
                       {"cpu_target", cpu.cpu_target()},
                       {"threads", cpu.threads()},
                       {"cpu_seconds", cpu_seconds}};
    report.update(candidate_json(asked, cpu_seconds));
    report["estimated"] = OrderedJson::array({"npu_seconds", "shared_seconds"});
    for (const Candidate& candidate : candidates)
      report["candidates"].push_back(candidate_json(candidate, cpu_seconds));
    report["recommended_design"] = best.design;
    report["recommendation"] = recommendation(asked, best);
    fmt::print("{}\n", report.dump());
    return ExitStatus::done;
  }
  fmt::print("The GEMMs of one training step{} take {:.1f} ms, measured: {}.\n",
             training.model ? fmt::format(" of {} tokens", training.tokens) : "", 1e3 * cpu_seconds,
             describe(cpu));
  fmt::print(
      "With an NPU they are estimated: the cost model for {} (see --device), and measured staging.\n\n",
      asked.design.device.name);
  fmt::print("{:>9} {:>10} {:>9} {:>6}  design\n", "NPU ms", "staging ms", "shared ms", "gain");
  for (const auto& [design, flags, step] : candidates) {
    fmt::print("{:9.1f} {:10.1f} {:9.1f} {:5.1f}x  {}\n", 1e3 * step.npu_seconds, 1e3 * step.staging_seconds,
               1e3 * step.shared_seconds, cpu_seconds / step.shared_seconds, to_string(design));
  }
  fmt::print("\n{}\n", recommendation(asked, best));
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
