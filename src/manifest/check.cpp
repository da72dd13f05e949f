#include "src/manifest/check.hpp"

#include <algorithm>
#include <set>

#include "src/plan/geometry.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

constexpr std::size_t max_name_length = 32;
constexpr std::size_t sha256_digits = 64;
constexpr ErrorCode invalid = ErrorCode::invalid_argument;

bool made_of(std::string_view text, std::string_view alphabet) {
  return text.find_first_not_of(alphabet) == std::string_view::npos;
}

void check_name(const std::string& name) {
  if (name.empty() || name.size() > max_name_length || name == "auto" ||
      !made_of(name, "abcdefghijklmnopqrstuvwxyz0123456789_")) {
    fail(invalid, "a family cannot be named '{:.80}': use 1 to {} of a-z, 0-9 and _, other than 'auto'", name,
         max_name_length);
  }
}

void check_artefact(const Artefact& artefact) {
  const std::string& file = artefact.file;
  constexpr std::string_view forbidden("/\\\0", 3);
  if (file.empty() || file == "." || file == ".." || file.find_first_of(forbidden) != std::string::npos) {
    fail(invalid, "'{:.200}' is not a bare file name: put the file beside the manifest, and give no path",
         file);
  }
  if (artefact.sha256.size() != sha256_digits || !made_of(artefact.sha256, "0123456789abcdef")) {
    fail(invalid, "the sha256 of {:.200} must be {} lower-case hex digits", file, sha256_digits);
  }
}

// Whether the launches along one axis start inside the product, end past it, and are whole blocks.
bool spans_axis(const Problem& problem, Shape block, Index Shape::* axis) {
  const Index size = problem.shape.*axis;
  const Index padded = problem.padded.*axis;
  const Index part = problem.launches.front().problem.*axis;
  return size > 0 && size <= padded && padded <= max_dimension && padded % block.*axis == 0 && part > 0 &&
         part % block.*axis == 0 && round_up(padded, part) - part < size;
}

bool launches_form_grid(const Problem& problem, const Design& design) {
  if (problem.launches.empty()) return false;
  for (const auto axis : {&Shape::m, &Shape::k, &Shape::n}) {
    if (!spans_axis(problem, design.block(), axis)) return false;
  }
  const Shape part = problem.launches.front().problem;
  check_shape(part);
  // flops() / 2 is the number of cells, free of overflow.
  if (count_parts(problem.padded, part).flops() / 2 != static_cast<double>(problem.launches.size()))
    return false;
  return cut_into_grid(problem.shape, problem.padded, part, design).launches == problem.launches;
}

void check_problems(const Family& family) {
  if (family.problems.empty()) fail(invalid, "it has no problems: list one, or remove the family");
  std::set<Shape> seen;
  for (const Problem& problem : family.problems) {
    check_shape(problem.shape);
    const std::string shape = to_string(problem.shape);
    if (!seen.insert(problem.shape).second) fail(invalid, "it lists {} twice", shape);
    if (!launches_form_grid(problem, family.design)) {
      fail(invalid,
           "the launches of {} do not cover it in blocks of {}: write it again with `xdna-gemm manifest`",
           shape, to_string(family.design.block()));
    }
    if (problem.roles.size() > max_list_items) fail(invalid, "{} has over {} roles", shape, max_list_items);
    for (const ProblemRole& role : problem.roles) {
      if (role.calls < 1 || role.calls > max_dimension) {
        fail(invalid, "a role of {} has {} calls: use 1 to {}", shape, role.calls, max_dimension);
      }
    }
  }
}

void check_xclbin(const std::optional<Artefact>& xclbin, bool wanted, const Family& family,
                  Toolchain toolchain) {
  if (xclbin) check_artefact(*xclbin);
  if (wanted && !xclbin) {
    fail(invalid, "it has rows {} to {} but no xclbin file: build the manifest again", family.rows.first,
         family.rows.last);
  }
  if (xclbin && !wanted) {
    fail(invalid, "{:.200} is misplaced: {} has an xclbin for each {}", xclbin->file, to_string(toolchain),
         compiles_each_shape(toolchain) ? "launch shape" : "family");
  }
}

void check_builds(const Family& family, Toolchain toolchain) {
  check_xclbin(family.xclbin, !compiles_each_shape(toolchain), family, toolchain);
  const std::vector<Shape> shapes = launch_shapes(family);
  std::set<Shape> unbuilt(shapes.begin(), shapes.end());
  for (const BuiltLaunch& build : family.builds) {
    check_artefact(build.stream);
    check_xclbin(build.xclbin, compiles_each_shape(toolchain), family, toolchain);
    if (unbuilt.erase(build.launch) == 0) {
      fail(invalid, "its build of {} is a duplicate, or matches no launch", to_string(build.launch));
    }
  }
  if (!unbuilt.empty()) {
    fail(invalid, "the launch {} has no stream file: build the manifest again", to_string(*unbuilt.begin()));
  }
}

void check_family(const Family& family, const Manifest& manifest) {
  const auto [first, last] = family.rows;
  if (first < 1 || last < first || last > max_dimension) {
    fail(invalid, "rows {} to {} are out of bounds: use a rising range within 1 to {}", first, last,
         max_dimension);
  }
  const Design& design = family.design;
  const Design& shared = manifest.families.front().design;
  if (design.device != shared.device || design.format != shared.format ||
      design.rounding != shared.rounding) {
    fail(invalid, "its device, format or rounding differs from the first family's: use a manifest for each");
  }
  check_design(design);
  if (design.dataflow != Dataflow::plain && manifest.toolchain == Toolchain::whole_array)
    fail(invalid, "whole_array has only the plain dataflow: use the toolchain builtin");
  check_problems(family);
  if (manifest.built()) {
    check_builds(family, manifest.toolchain);
  } else if (family.xclbin || !family.builds.empty() || family.rearms_barrier) {
    fail(invalid,
         "it holds the results of a build, but the toolchain has no version: build the manifest again");
  }
}

void check_apart(const Family& one, const Family& other) {
  if (one.name == other.name) fail(invalid, "two families are named '{}'", one.name);
  const Index first = std::max(one.rows.first, other.rows.first);
  const Index last = std::min(one.rows.last, other.rows.last);
  if (first <= last) {
    fail(invalid, "families '{}' and '{}' overlap in rows {} to {}: give those rows to one of them", one.name,
         other.name, first, last);
  }
}

}  // namespace

void check_launch_count(Index count) {
  if (count > max_manifest_launches) {
    fail(invalid, "a manifest holds at most {} launches: list fewer or smaller shapes",
         max_manifest_launches);
  }
}

void check_manifest(const Manifest& manifest) {
  const std::vector<Family>& families = manifest.families;
  if (families.empty() || families.size() > max_families) {
    fail(invalid, "a manifest needs 1 to {} families, not {}", max_families, families.size());
  }
  if (manifest.toolchain_version && manifest.toolchain_version->empty()) {
    fail(invalid, "the toolchain's version is empty: build the manifest again");
  }
  Index launches = 0;
  for (auto family = families.begin(); family != families.end(); ++family) {
    for (const Problem& problem : family->problems) launches += std::ssize(problem.launches);
    check_launch_count(launches);
    check_name(family->name);
    try {
      check_family(*family, manifest);
    } catch (const Error& error) {
      fail(error.code(), "family '{}': {}", family->name, error.what());
    }
    for (auto earlier = families.begin(); earlier != family; ++earlier) check_apart(*earlier, *family);
  }
}

}  // namespace xdna_gemm
