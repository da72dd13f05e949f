// The cost model against other people's timings on silicon. docs/planning.md quotes these figures.
#include <doctest/doctest.h>
#include <mbedtls/sha256.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "src/plan/cost_formula.hpp"
#include "src/plan/geometry.hpp"
#include "tests/support/reference_data.hpp"

namespace xdna_gemm {
namespace {

struct Timing {
  std::map<std::string, std::string> cells;
  std::string line;

  const std::string& operator[](const std::string& column) const { return cells.at(column); }
  int number(const std::string& column, int unstated = 0) const {
    return cells.at(column).empty() ? unstated : std::stoi(cells.at(column));
  }
  Shape shape() const { return {number("M"), number("K"), number("N")}; }
  BLayout b_layout() const { return number("b_col_maj") == 1 ? BLayout::col : BLayout::row; }
  double error_of(const Estimate& estimate) const {
    return std::abs(1e6 * estimate.seconds / std::stod(cells.at("time_us")) - 1);
  }
};

// Only the last cells, which no test reads by name, may hold a comma.
std::vector<Timing> read_timings(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::string header;
  std::getline(file, header);
  std::vector<Timing> timings;
  for (std::string line; std::getline(file, line);) {
    Timing& timing = timings.emplace_back(Timing{.line = line});
    std::istringstream names(header);
    std::istringstream row(line);
    for (std::string name; std::getline(names, name, ',');) std::getline(row, timing.cells[name], ',');
  }
  return timings;
}

// The count, the median in thousandths, and the largest in percent.
std::tuple<std::size_t, long, long> score_of(std::vector<double> errors) {
  std::ranges::sort(errors);
  const std::size_t count = errors.size();
  return {count, std::lround(500 * (errors.at((count - 1) / 2) + errors.at(count / 2))),
          std::lround(100 * errors.back())};
}

TEST_CASE("the cost model has its documented error on npu1 timings that it was not fitted to") {
  const auto path = test::reference_data("npu-timings/gemm_timings.csv");
  if (!path) return;
  std::set<std::string> seen;
  std::vector<double> errors;
  for (const bool fitted_pass : {true, false}) {
    for (const Timing& row : read_timings(*path)) {
      const bool fitted = row["source"] == "ignite-shapes" || row["source"] == "ignite-ffn";
      if (!row["source"].starts_with("ignite") || fitted != fitted_pass) continue;
      const Design design{.tile = {row.number("m"), row.number("k"), row.number("n")},
                          .columns = row.number("cols"),
                          .b_layout = row.b_layout(),
                          .c_buffers = row.number("c_buffers")};
      if (seen.insert(to_string(row.shape()) + to_string(design)).second && !fitted)
        errors.push_back(row.error_of(estimate_launch(row.shape(), design)));
    }
  }
  CHECK(score_of(errors) == std::tuple(21U, 74, 22));
}

// About two shapes in five, by a rule that was fixed before any timing was read.
bool is_held_out(const Timing& row) {
  const std::string key = row["M"] + "," + row["K"] + "," + row["N"];
  std::array<unsigned char, 32> hash{};
  mbedtls_sha256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), hash.data(), 0);
  return hash[0] < 102;
}

// amd/IRON's two designs write bf16 from two C buffers. Its fused one reads a row-major A 512 deep, and has
// up to eight slots of that depth.
LaunchWork work_as_published(const Timing& row, bool fused) {
  const Design design = fused
                            ? fast_design(npu2, Format::bfp16)
                            : Design{.device = npu2,
                                     .tile = {row.number("m", 64), row.number("k", 64), row.number("n", 64)},
                                     .columns = row.number("cols"),
                                     .format = parse_format(row["arithmetic"]),
                                     .b_layout = row.b_layout()};
  const Shape blocks = count_parts(row.shape(), design.block());
  const auto [m, k, n] = scaled(blocks, design.block());
  LaunchWork work = work_of({m, k, n}, design);
  work.waits_for_c = false;
  work.load[Operand::c].layout = {Storage::bf16_rows, m, n};
  work.load[Operand::c].transfer.strides[2] = n;
  if (!fused) return work;
  work.load[Operand::a].transfer = {.sizes = {1, 1, 64, 512}, .strides = {0, 0, k, 1}};
  const bool resident = k <= 4096 && row.line.find("B streamed") == std::string::npos;
  work.load[Operand::b].passes = resident ? 1 : blocks.m;
  work.slot_ops = resident ? design.columns * (5 * ceil_div(k, 512) + 2) : 0;
  return work;
}

TEST_CASE("the cost model has its documented error on npu2 timings that it was not fitted to") {
  Device ci_machine = npu2;
  ci_machine.costs.dispatch_seconds = 299e-6;  // fitted, on that machine's other timings
  std::vector<double> errors;
  std::vector<double> fused_errors;
  std::vector<double> with_one_dispatch;
  for (const char* name : {"npu-timings/fast_designs.csv", "npu-timings/gemm_timings.csv"}) {
    const auto path = test::reference_data(name);
    if (!path) return;
    for (const Timing& row : read_timings(*path)) {
      const bool fused =
          row["source"].starts_with("flm") && row.b_layout() == BLayout::row;  // so B is packed
      if (row["device"] != "npu2" || !(fused || row["source"].starts_with("iron")) || !is_held_out(row))
        continue;
      const LaunchWork work = work_as_published(row, fused);
      const bool on_ci = row["source"].find("-ci-") != std::string::npos;
      errors.push_back(row.error_of(estimate_work(work, on_ci ? ci_machine : npu2)));
      if (fused) fused_errors.push_back(errors.back());
      with_one_dispatch.push_back(row.error_of(estimate_work(work, npu2)));
    }
  }
  CHECK(score_of(errors) == std::tuple(18U, 89, 55));
  CHECK(score_of(fused_errors) == std::tuple(10U, 86, 36));
  CHECK(score_of(with_one_dispatch) == std::tuple(18U, 158, 57));
}

}  // namespace
}  // namespace xdna_gemm
