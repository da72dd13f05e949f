// Takes Google Benchmark's flags, such as --benchmark_filter=step and --benchmark_out=figures.json.

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <string>

#include "bench/peers.hpp"

namespace xdna_gemm::bench {
namespace {

// A benchmark's counters are named "row: column". This prints them as a Markdown table.
class TableReporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*machine*/) override {
    fmt::print("CPU target: {}. oneDNN {}.\n", xdna_gemm::Context().cpu_target(),
               onednn_has_bf16()
                   ? "multiplies bf16, and its conversion is timed"
                   : "finds no bf16 instructions here, so it multiplies f32 and converts nothing");
    if (!mkl(1)) fmt::print("MKL is left out: set XDNA_GEMM_BENCH_MKL to its libmkl_rt.so.\n");
    return true;
  }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (!run.counters.empty()) print_table(run);
    }
    std::fflush(stdout);
  }

 private:
  // Puts "cube 64" before "cube 128".
  struct NumbersInOrder {
    bool operator()(const std::string& a, const std::string& b) const {
      return strverscmp(a.c_str(), b.c_str()) < 0;
    }
  };

  static void print_table(const Run& run) {
    std::map<std::string, std::map<std::string, std::string>, NumbersInOrder> rows;
    std::map<std::string, std::size_t, NumbersInOrder> widths;
    for (const auto& [name, counter] : run.counters) {
      const std::size_t colon = name.find(": ");
      const std::string column = name.substr(colon + 2);
      rows[name.substr(0, colon)][column] = fmt::format("{:.{}f}", counter.value, counter.value < 10 ? 2 : 1);
      widths[column] = std::max<std::size_t>(column.size(), 7);
    }
    const auto print_line = [&](const std::string& first, const auto& cell) {
      fmt::print("| {:<36} |", first);
      for (const auto& [column, width] : widths) fmt::print(" {:>{}} |", cell(column), width);
      fmt::print("\n");
    };
    fmt::print("\n");
    print_line(run.run_name.function_name, [](const std::string& column) { return column; });
    print_line("---", [](const std::string& /*column*/) { return "---:"; });
    for (auto& row : rows)
      print_line(row.first, [&](const std::string& column) { return row.second[column]; });
  }
};

}  // namespace
}  // namespace xdna_gemm::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  xdna_gemm::bench::TableReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  benchmark::Shutdown();
}
