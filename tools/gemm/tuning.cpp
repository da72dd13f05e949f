#include "gemm/tuning.hpp"

#include <fmt/format.h>

namespace xdna_gemm::cli {

std::string describe_estimate(const Estimate& estimate) {
  return fmt::format("{:.3f} ms on the NPU (a model, not a measurement); bottleneck: {}",
                     1e3 * estimate.seconds, to_string(bottleneck(estimate)));
}

void print_tuning(std::FILE* to, const Tuning& tuning) {
  const Design& start = tuning.start.design;
  fmt::print(to, "The best of {} legal designs for {} in {}. Times are estimates, not measurements.\n\n",
             tuning.legal_designs, start.device.name, to_string(start.format));
  constexpr std::string_view row = "{:>5}  {:<12} {:>9} {:>10} {:>11} {:>10} {:>9} {:>13}  {}\n";
  fmt::print(to, row, "rank", "--tile", "--columns", "--b-layout", "--c-buffers", "--dataflow", "launches",
             "estimated ms", "bottleneck");
  const auto print_row = [&](const auto& rank, const RankedDesign& ranked) {
    const auto& [design, estimate, launches] = ranked;
    fmt::print(to, fmt::runtime(row), rank, to_string(design.tile), design.columns,
               to_string(design.b_layout), design.c_buffers, to_string(design.dataflow), launches,
               fmt::format("{:.3f}", 1e3 * estimate.seconds), to_string(bottleneck(estimate)));
  };
  int rank = 0;
  for (const RankedDesign& ranked : tuning.best) print_row(++rank, ranked);
  print_row("start", tuning.start);
}

}  // namespace xdna_gemm::cli
