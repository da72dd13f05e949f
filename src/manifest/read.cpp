// From JSON to a Manifest. What spans several fields is left to check_manifest.
#include <algorithm>

#include "src/manifest/check.hpp"
#include "src/manifest/json_field.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/named_options.hpp"

namespace xdna_gemm {
namespace {

template <class Read>
auto read_list(const JsonField& list, Read read) {
  std::vector<decltype(read(list))> values;
  for (const JsonField& item : list.items(max_list_items)) values.push_back(read(item));
  return values;
}

Shape read_shape(const JsonField& field, Index least = 1) {
  const std::vector<JsonField> sizes = field.tuple(3);
  return {sizes[0].integer(least), sizes[1].integer(least), sizes[2].integer(least)};
}

Launch read_launch(const JsonField& field) {
  field.allow_only({"origin", "problem", "tiles", "runtime_parameters"});
  const std::vector<JsonField> parameters = field["runtime_parameters"].tuple(2);
  return {.origin = read_shape(field["origin"], 0),
          .problem = read_shape(field["problem"]),
          .tiles = read_shape(field["tiles"]),
          .runtime_parameters = {parameters[0].integer(), parameters[1].integer()}};
}

ProblemRole read_role(const JsonField& field) {
  field.allow_only({"name", "calls"});
  return {field["name"].text(), field["calls"].integer()};
}

// A later release may derive a tighter bound, so the figures are not compared with today's.
void check_tolerance(const JsonField& field) {
  field.allow_only({"relative", "absolute"});
  if (!field["relative"].is_null()) field["relative"].number();
  field["absolute"].number();
}

Problem read_problem(const JsonField& field) {
  field.allow_only({"problem", "roles", "padded", "tolerance", "launches"});
  check_tolerance(field["tolerance"]);
  return {.shape = read_shape(field["problem"]),
          .roles = read_list(field["roles"], read_role),
          .padded = read_shape(field["padded"]),
          .launches = read_list(field["launches"], read_launch)};
}

Artefact read_artefact(const JsonField& field) {
  field.allow_only({"file", "sha256"});
  return {field["file"].text(), field["sha256"].text()};
}

std::optional<Artefact> read_xclbin(const JsonField& owner) {
  const auto field = owner.find("xclbin");
  return field ? std::optional(read_artefact(*field)) : std::nullopt;
}

BuiltLaunch read_build(const JsonField& field) {
  field.allow_only({"launch", "stream", "xclbin"});
  return {read_shape(field["launch"]), read_artefact(field["stream"]), read_xclbin(field)};
}

// Version 1 has only the plain dataflow, and does not name it.
Design read_design(const JsonField& field, Design design, Index version) {
  std::vector<std::string_view> names;
  for (const DesignOption& option : design_options()) {
    if (option.scope == DesignOption::Scope::geometry && (version > 1 || option.name != "dataflow"))
      names.push_back(option.name);
  }
  field.allow_only(names);
  for (const std::string_view name : names) {
    const DesignOption& option = *std::ranges::find(design_options(), name, &DesignOption::name);
    const JsonField value = field[name];
    using enum DesignOption::Type;
    option.set(design, option.type == number  ? std::to_string(value.integer())
                       : option.type == shape ? to_string(read_shape(value))
                                              : value.text());
  }
  return design;
}

RowRange read_rows(const JsonField& family) {
  if (!family.find("rows") && (family.find("xclbin") || family.find("builds"))) {
    fail(ErrorCode::bad_file, "family '{:.80}' names a file but no rows: add \"rows\": [first, last]",
         family["name"].text());
  }
  const std::vector<JsonField> ends = family["rows"].tuple(2);
  return {ends[0].integer(), ends[1].integer()};
}

Family read_family(const JsonField& field, const Design& shared, Index version) {
  field.allow_only({"name", "rows", "enabled", "design", "problems", "rearms_barrier", "xclbin", "builds"});
  Family family{.name = field["name"].text(),
                .design = read_design(field["design"], shared, version),
                .rows = read_rows(field),
                .problems = read_list(field["problems"], read_problem),
                .xclbin = read_xclbin(field)};
  if (const auto enabled = field.find("enabled")) family.enabled = enabled->flag();
  if (const auto rearms = field.find("rearms_barrier")) family.rearms_barrier = rearms->flag();
  if (const auto builds = field.find("builds")) family.builds = read_list(*builds, read_build);
  return family;
}

void check_requirements(const JsonField& list, const Design& design) {
  const std::vector<std::string> names = read_list(list, [](const JsonField& item) { return item.text(); });
  for (const std::string& name : names) {
    const auto* known = std::ranges::find(all_capabilities, name,
                                          [](Capability capability) { return to_string(capability); });
    if (known == all_capabilities.end()) {
      fail(ErrorCode::unsupported,
           "it requires the capability '{:.80}', which this release does not know: update xdna-gemm", name);
    }
    if (design.device.support(*known) == Support::absent) {
      fail(ErrorCode::unsupported,
           "it requires the capability '{}', which {} lacks: write one for this device", name,
           design.device.name);
    }
  }
  const std::string_view needed = to_string(required_capability(design.format));
  if (std::ranges::count(names, needed) == 0) {
    fail(ErrorCode::bad_file, "the format is {}, so `requires` must list '{}'", to_string(design.format),
         needed);
  }
}

void check_arithmetic(const JsonField& field, const Design& design) {
  field.allow_only({"name", "evidence"});
  field["evidence"].text();
  const std::string_view expected = describe(arithmetic_of(design)).name;
  if (const std::string name = field["name"].text(); name != expected) {
    fail(ErrorCode::bad_file, "its arithmetic is '{:.80}', but its device, format and rounding make '{}'",
         name, expected);
  }
}

Manifest read_root(const JsonField& root) {
  // First, because a later version may have other fields.
  const Index version = root["version"].integer();
  if (version > manifest_version) {
    fail(ErrorCode::bad_file,
         "it is a version {} manifest, and this release reads up to {}: update xdna-gemm", version,
         manifest_version);
  }
  root.allow_only({"$schema", "version", "device", "format", "rounding", "requires", "arithmetic",
                   "toolchain", "families"});
  if (const auto schema = root.find("$schema")) schema->text();
  const Design shared{.device = find_device(root["device"].text()),
                      .format = parse_format(root["format"].text()),
                      .rounding = parse_rounding(root["rounding"].text())};
  check_requirements(root["requires"], shared);
  check_arithmetic(root["arithmetic"], shared);

  const JsonField toolchain = root["toolchain"];
  toolchain.allow_only({"name", "version"});
  Manifest manifest{.toolchain = parse_toolchain(toolchain["name"].text())};
  if (!toolchain["version"].is_null()) manifest.toolchain_version = toolchain["version"].text();
  for (const JsonField& family : root["families"].items(max_families)) {
    manifest.families.push_back(read_family(family, shared, version));
  }
  check_manifest(manifest);
  return manifest;
}

}  // namespace

Manifest read_manifest(const std::filesystem::path& path) {
  const std::filesystem::path file = manifest_file(path);
  const std::string text = read_file(file, max_json_file_bytes);
  Manifest manifest = io::blame_file(file, [&] { return read_root(JsonField::parse(text)); });
  // Artefacts are opened later, perhaps from another working folder.
  manifest.path = std::filesystem::absolute(file);
  return manifest;
}

}  // namespace xdna_gemm
