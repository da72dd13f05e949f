// From a Manifest to JSON, laid out to be read and compared by people.
#include <fmt/ranges.h>

#include "src/manifest/check.hpp"
#include "src/manifest/json_field.hpp"
#include "support/plan_json.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {
namespace {

constexpr std::size_t max_inline_bytes = 120;

OrderedJson artefact_json(const Artefact& artefact) {
  return {{"file", artefact.file}, {"sha256", artefact.sha256}};
}

// An infinite bound is written as null.
OrderedJson problem_json(const Problem& problem, Arithmetic arithmetic) {
  OrderedJson roles = OrderedJson::array();
  for (const ProblemRole& role : problem.roles) roles.push_back({{"name", role.name}, {"calls", role.calls}});
  const ErrorBound bound = error_bound(arithmetic, problem.shape.k);
  return {{"problem", problem.shape},
          {"roles", std::move(roles)},
          {"padded", problem.padded},
          {"tolerance", {{"relative", bound.relative}, {"absolute", bound.absolute}}},
          {"launches", problem.launches}};
}

OrderedJson family_json(const Family& family) {
  OrderedJson design = family.design;
  for (const DesignOption& option : design_options()) {
    if (option.scope == DesignOption::Scope::arithmetic) design.erase(std::string(option.name));
  }
  OrderedJson json = {{"name", family.name},
                      {"rows", {family.rows.first, family.rows.last}},
                      {"enabled", family.enabled},
                      {"design", std::move(design)}};
  for (const Problem& problem : family.problems) {
    json["problems"].push_back(problem_json(problem, arithmetic_of(family.design)));
  }
  json["rearms_barrier"] = family.rearms_barrier;
  if (family.xclbin) json["xclbin"] = artefact_json(*family.xclbin);
  for (const BuiltLaunch& build : family.builds) {
    OrderedJson entry = {{"launch", build.launch}, {"stream", artefact_json(build.stream)}};
    if (build.xclbin) entry["xclbin"] = artefact_json(*build.xclbin);
    json["builds"].push_back(std::move(entry));
  }
  return json;
}

OrderedJson manifest_json(const Manifest& manifest) {
  const Design& design = manifest.families.front().design;
  const ArithmeticInfo& arithmetic = describe(arithmetic_of(design));
  OrderedJson json = {
      {"version", manifest_version},
      {"device", design.device.name},
      {"format", to_string(design.format)},
      {"rounding", to_string(design.rounding)},
      {"requires", OrderedJson::array({to_string(required_capability(design.format))})},
      {"arithmetic", {{"name", arithmetic.name}, {"evidence", to_string(arithmetic.evidence)}}},
      {"toolchain", {{"name", to_string(manifest.toolchain)}, {"version", nullptr}}}};
  if (manifest.toolchain_version) json["toolchain"]["version"] = *manifest.toolchain_version;
  for (const Family& family : manifest.families) json["families"].push_back(family_json(family));
  return json;
}

// The library's own layout gives every number a line. Here a short value keeps to one.
// NOLINTNEXTLINE(misc-no-recursion): a manifest's depth is fixed
std::string lay_out(const OrderedJson& json, const std::string& indent) {
  std::string flat = json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  if (!json.is_structured() || flat.size() <= max_inline_bytes) return flat;
  const std::string inner = indent + "  ";
  std::vector<std::string> lines;
  for (const auto& item : json.items()) {
    const std::string label = json.is_object() ? fmt::format("\"{}\": ", item.key()) : "";
    lines.push_back(inner + label + lay_out(item.value(), inner));
  }
  return fmt::format("{}\n{}\n{}{}", flat.front(), fmt::join(lines, ",\n"), indent, flat.back());
}

}  // namespace

std::string to_json(const Manifest& manifest) {
  check_manifest(manifest);
  std::string text = lay_out(manifest_json(manifest), "") + "\n";
  if (text.size() > max_json_file_bytes) {
    fail(ErrorCode::invalid_argument, "the manifest takes {} bytes, and may take {}: shorten its roles",
         text.size(), max_json_file_bytes);
  }
  return text;
}

void write_manifest(const std::filesystem::path& path, const Manifest& manifest) {
  write_file(manifest_file(path), to_json(manifest));
}

}  // namespace xdna_gemm
