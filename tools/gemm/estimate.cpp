// xdna-gemm estimate: whether an NPU would speed up a model's training on this machine.
#include <fmt/format.h>

#include "common/progress.hpp"
#include "gemm/commands.hpp"
#include "gemm/model_choice.hpp"
#include "support/plan_json.hpp"
#include "xdna_gemm/forecast.hpp"

namespace xdna_gemm::cli {
namespace {

Forecast forecast_step(const EstimateCommand& command, const ModelShape& model, Index tokens,
                       const ContextOptions& options) {
  const std::vector<WorkloadGemm> workload = npu_workload(model, tokens, command.lora_rank);
  const Progress progress("timing this CPU");
  Forecast step = forecast(workload, options);
  if (!command.lora_rank) return step;
  const double adapters = forecast(lora_workload(model, tokens, *command.lora_rank), options).cpu_seconds;
  for (double* seconds : {&step.cpu_seconds, &step.npu_seconds, &step.shared_seconds}) *seconds += adapters;
  return step;
}

std::string recommendation(const Forecast& step) {
  constexpr double within_the_error = 1.15;
  const double gain = step.cpu_seconds / step.shared_seconds;
  if (gain < within_the_error) return "Stay on the CPU: this NPU would gain little or nothing here.";
  return fmt::format("Use the NPU, with --npu-share auto: the GEMMs should be about {:.1f} times as fast.",
                     gain);
}

}  // namespace

ExitStatus execute(const EstimateCommand& command) {
  const ContextOptions options = command.machine.options();
  const Context cpu(options);
  const Index tokens = step_tokens(command.batch, command.context);
  const Forecast step = forecast_step(command, find_model(command.target), tokens, options);
  if (command.json) {
    const OrderedJson report{{"version", 1},
                             {"design", options.design},
                             {"tokens", tokens},
                             {"cpu_target", cpu.cpu_target()},
                             {"threads", cpu.threads()},
                             {"cpu_seconds", step.cpu_seconds},
                             {"npu_seconds", step.npu_seconds},
                             {"shared_seconds", step.shared_seconds},
                             {"staging_seconds", step.staging_seconds},
                             {"estimated", OrderedJson::array({"npu_seconds", "shared_seconds"})},
                             {"recommendation", recommendation(step)}};
    fmt::print("{}\n", report.dump());
    return ExitStatus::done;
  }
  fmt::print("The GEMMs of one training step of {} tokens\n", tokens);
  fmt::print("  CPU    {:9.1f} ms  measured: {}\n", 1e3 * step.cpu_seconds, describe(cpu));
  fmt::print(
      "  NPU    {:9.1f} ms  estimated: the cost model for {} (see --device), and {:.1f} ms of measured "
      "staging\n",
      1e3 * step.npu_seconds, options.design.device.name, 1e3 * step.staging_seconds);
  fmt::print("  shared {:9.1f} ms  estimated from both\n{}\n", 1e3 * step.shared_seconds,
             recommendation(step));
  if (options.design.format == Format::bfp16) {
    fmt::print("To train in bfp16, keep the output head in bf16: --layer-format lm_head=bf16.\n");
  } else if (options.design.device.support(Capability::bfp16_matmul) == Support::native) {
    fmt::print(
        "By the cost model, --format bfp16 is faster on this device. Train in it with --layer-format "
        "lm_head=bf16.\n");
  }
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
