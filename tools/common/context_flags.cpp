#include "common/context_flags.hpp"

#include <fmt/format.h>

#include "common/console.hpp"

namespace xdna_gemm::cli {

Context make_context(const ContextFlags& flags) {
  const Context context(flags.options());
  if (flags.backend.value_or(flags.manifest.empty() ? "cpu" : "auto") == "auto") {
    note(fmt::format("auto chose {}: {}", to_string(context.backend()), context.backend_reason()));
  } else if (context.backend() == Backend::sim && !flags.manifest.empty()) {
    note(fmt::format("sim: {}", context.backend_reason()));
  }
  if (context.threads() < flags.threads) {
    note(fmt::format(
        "using {} of the {} threads asked for: this process may start no more (see `ulimit -u -v`)",
        context.threads(), flags.threads));
  }
  return context;
}

std::string describe(const Context& context) {
  std::string text = fmt::format("{} on {} ({}, {} thread{}", to_string(context.design().format),
                                 to_string(context.backend()), context.cpu_target(), context.threads(),
                                 context.threads() == 1 ? "" : "s");
  for (const FamilyUse& use : context.families_used()) {
    text += fmt::format("; family {} ran {} product{}", use.name, use.products, use.products == 1 ? "" : "s");
  }
  if (context.npu_share()) {
    const auto [cpu, npu] = context.counters();
    text += fmt::format("; the NPU's share was {:.0f}% of the work",
                        npu.flops > 0 ? 100 * npu.flops / (npu.flops + cpu.flops) : 0);
  }
  return text + ")";
}

}  // namespace xdna_gemm::cli
