// The planner against the IRON compiler's own output and against published build outcomes.
#include <doctest/doctest.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/reference_data.hpp"
#include "xdna_gemm/plan.hpp"
#include "xdna_gemm/schedule.hpp"

namespace xdna_gemm {
namespace {

using nlohmann::json;

Shape shape_of(const json& sizes) { return {sizes.at(0), sizes.at(1), sizes.at(2)}; }

// Some captures use integer kernels, which are a device row with another VMAC.
Design design_of(const json& capture) {
  Design design{.device = find_device(capture.at("device").get<std::string>()),
                .tile = shape_of(capture.at("tile")),
                .columns = capture.at("columns"),
                .b_layout = BLayout::row};
  const Shape vmac = shape_of(capture.at("vmac"));
  design.device.kernels.front() = {Support::native, vmac, vmac};
  return design;
}

void check_event(const ScheduleEvent& event, const json& expected) {
  if (expected.contains("wait")) {
    CHECK(event == ScheduleEvent{Wait{expected.at("wait")}});
    return;
  }
  const auto& [operand, stream, descriptor, pattern] = std::get<Transfer>(event);
  CHECK(expected.at("operand") == to_string(operand));
  CHECK(expected.at("stream") == stream);
  CHECK(expected.at("offset") == pattern.offset);
  for (std::size_t loop = 0; loop < 4; ++loop) {
    CHECK(expected.at("sizes").at(loop) == pattern.sizes[loop]);
    if (pattern.sizes[loop] > 1) CHECK(expected.at("strides").at(loop) == pattern.strides[loop]);
  }
}

void check_memory_tiles(const Design& design, const json& expected) {
  for (const Operand operand : {Operand::a, Operand::b, Operand::c}) {
    const Pattern pattern = memory_tile_pattern(operand, design);
    for (std::size_t loop = 0; loop < 4; ++loop) {
      CHECK(expected.at(to_string(operand)).at(loop) == json{pattern.sizes[loop], pattern.strides[loop]});
    }
  }
}

TEST_CASE("schedules equal the compiler's") {
  const auto folder = test::reference_data("schedules");
  if (!folder) return;
  int schedules = 0;
  int parameter_sets = 0;
  for (const auto& file : std::filesystem::directory_iterator(*folder)) {
    INFO(file.path().filename().string());
    const json capture = json::parse(std::ifstream(file.path()));
    if (!capture.contains("events")) continue;
    ++schedules;
    Design design = design_of(capture);
    const Shape problem = shape_of(capture.at("problem"));
    const Schedule schedule = make_schedule(problem, design);
    REQUIRE(schedule.size() == capture.at("events").size());
    for (std::size_t i = 0; i < schedule.size(); ++i) check_event(schedule[i], capture.at("events").at(i));
    check_memory_tiles(design, capture.at("memtile"));

    if (!capture.contains("runtime_parameters")) continue;
    ++parameter_sets;
    design.c_buffers = 1;  // as much memory as the capture's two buffers of bf16
    const Plan plan = make_plan(problem, design);
    REQUIRE(plan.launches.size() == 1);
    const auto [k_tiles, c_tiles] = plan.launches.front().runtime_parameters;
    CHECK(capture.at("runtime_parameters") == json{k_tiles, c_tiles});
  }
  CHECK(schedules >= 4);
  CHECK(parameter_sets >= 2);
}

std::vector<std::string> split_fields(const std::string& line) {
  std::vector<std::string> fields;
  std::istringstream stream(line);
  for (std::string field; std::getline(stream, field, ',');) fields.push_back(field);
  return fields;
}

// The note is prose: it names the limit, and mostly holds the figure.
void check_reason(const Violation& violation, const std::string& note) {
  if (note.starts_with("C stride")) {
    CHECK(violation.limit == Limit::stride_words);
    CHECK(violation.operand == Operand::c);
    return;
  }
  const Limit other = note.starts_with("repeat") ? Limit::repeat_count : Limit::core_buffer_words;
  CHECK(violation.limit == (note.starts_with("L1") ? Limit::core_memory_bytes : other));
  if (note.find(' ') != std::string::npos)
    CHECK(note.find(std::to_string(violation.figure)) != std::string::npos);
}

TEST_CASE("limit checks agree with published build outcomes") {
  const auto path = test::reference_data("npu-timings/compile_outcomes.csv");
  if (!path) return;
  std::ifstream file(*path);
  std::string line;
  std::getline(file, line);
  REQUIRE(line.starts_with("source,device,cols,out,M,K,N,m,k,n,c_buffers,outcome,limit"));
  int rows = 0;
  for (; std::getline(file, line); ++rows) {
    INFO(line);
    const auto fields = split_fields(line);
    const auto number = [&](std::size_t column) { return std::stoi(fields.at(column)); };
    // The table does not give B's layout, and no outcome depends on it.
    for (const BLayout b_layout : {BLayout::row, BLayout::col}) {
      const Design design{find_device(fields.at(1)),
                          {number(7), number(8), number(9)},
                          number(2),
                          Format::bf16,
                          b_layout,
                          number(10)};
      const auto violation = launch_violation({number(4), number(5), number(6)}, design);
      // The compiler knows nothing of this library's own bound on running time.
      const bool builds = !violation || violation->limit == Limit::launch_traffic_bytes;
      CHECK(builds == (fields.at(11) == "ok"));
      if (violation && !builds) check_reason(*violation, fields.at(12));
    }
  }
  CHECK(rows >= 11);
}

}  // namespace
}  // namespace xdna_gemm
