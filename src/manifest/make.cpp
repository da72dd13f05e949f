// From a list of shapes to an unbuilt manifest.
#include <algorithm>
#include <map>

#include "src/base/names.hpp"
#include "src/manifest/check.hpp"
#include "src/manifest/toolchain.hpp"
#include "src/plan/geometry.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<Toolchain, 3> toolchain_names{"toolchain", {"iron", "whole_array", "builtin"}};

Family make_family(Family family, std::span<const ProblemRequest> requests, Toolchain toolchain) {
  std::map<Shape, std::size_t> positions;
  Index launches = 0;
  for (const auto& [shape, roles] : requests) {
    const auto [position, is_new] = positions.try_emplace(shape, family.problems.size());
    if (is_new) {
      launches += count_launches(shape, family.design, unit_row_blocks(toolchain));
      check_launch_count(launches);
      Plan plan = plan_in_units(shape, family.design, unit_row_blocks(toolchain));
      family.problems.push_back(
          {.shape = shape, .padded = plan.padded, .launches = std::move(plan.launches)});
    }
    std::vector<ProblemRole>& merged = family.problems[position->second].roles;
    merged.insert(merged.end(), roles.begin(), roles.end());
  }
  return family;
}

// A family is built from its problems, so one that would have none borrows the other's.
std::vector<Family> narrow_and_wide(std::span<const ProblemRequest> requests,
                                    const ManifestOptions& options) {
  Design narrow = options.design;
  if (narrow.dataflow != Dataflow::plain)  // only that one has a choice of tiles
    narrow = {.device = narrow.device,
              .columns = narrow.columns,
              .format = narrow.format,
              .rounding = narrow.rounding};
  narrow.tile.m = narrow_tile_rows;
  const Index last_narrow_row = narrow.block().m * unit_row_blocks(options.toolchain);

  std::vector<ProblemRequest> few_rows;
  std::vector<ProblemRequest> many_rows;
  for (const ProblemRequest& request : requests) {
    (request.shape.m <= last_narrow_row ? few_rows : many_rows).push_back(request);
  }
  if (many_rows.empty()) many_rows = few_rows;
  if (few_rows.empty()) {
    for (const ProblemRequest& request : many_rows)
      few_rows.push_back({{1, request.shape.k, request.shape.n}});
  }
  return {make_family({.name = "narrow", .design = narrow, .rows = {.last = last_narrow_row}}, few_rows,
                      options.toolchain),
          make_family({.name = "wide", .design = options.design, .rows = {.first = last_narrow_row + 1}},
                      many_rows, options.toolchain)};
}

}  // namespace

void check_manifest_options(const ManifestOptions& options) {
  const Design& design = options.design;
  check_design(design);
  if (options.toolchain == Toolchain::whole_array && design.c_buffers != 2) {
    fail(
        ErrorCode::illegal_design,
        "whole_array always builds two C buffers on a core: use 2 and a tile that fits, or the design paper");
  }
  if (!has_room_for_parameters(design, options.toolchain)) {
    fail(ErrorCode::illegal_design,
         "tile {} fills a core to the last byte, and {} needs room for its runtime parameters: use a smaller "
         "tile",
         to_string(design.tile), to_string(options.toolchain));
  }
  if (options.toolchain == Toolchain::builtin && design.rounding == Rounding::floor) {
    fail(ErrorCode::illegal_design,
         "builtin uses mlir-aie's kernel, which rounds ties to even: use that rounding, or name the "
         "toolchain iron for a manifest that serves only exact, sim and files built elsewhere");
  }
  if (options.narrow_family && design.tile.m <= narrow_tile_rows) {
    fail(ErrorCode::illegal_design, "tile {} is already narrow: use one of over {} rows, or no narrow family",
         to_string(design.tile), narrow_tile_rows);
  }
}

Manifest make_manifest(std::span<const ProblemRequest> requests, const ManifestOptions& options) {
  check_manifest_options(options);
  if (requests.empty()) fail(ErrorCode::invalid_argument, "a manifest needs a shape, such as 256x768x2304");
  for (const ProblemRequest& request : requests) {
    if (is_empty(request.shape)) {
      fail(ErrorCode::invalid_argument, "{} is empty, so there is nothing to build: leave it out",
           to_string(request.shape));
    }
  }
  Manifest manifest{.toolchain = options.toolchain};
  if (options.narrow_family) {
    manifest.families = narrow_and_wide(requests, options);
  } else {
    manifest.families = {
        make_family({.name = "wide", .design = options.design}, requests, options.toolchain)};
  }
  check_manifest(manifest);
  return manifest;
}

std::vector<ProblemRequest> problem_requests(std::span<const WorkloadGemm> workload) {
  std::vector<ProblemRequest> requests;
  for (const WorkloadGemm& gemm : workload) {
    ProblemRequest& request = requests.emplace_back(ProblemRequest{gemm.shape});
    for (const Role& role : gemm.roles) request.roles.push_back({to_string(role), role.calls});
  }
  return requests;
}

std::string_view to_string(Toolchain toolchain) { return toolchain_names.name(toolchain); }
Toolchain parse_toolchain(std::string_view name) { return toolchain_names.parse(name); }

}  // namespace xdna_gemm
