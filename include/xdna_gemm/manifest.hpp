// A manifest lists the designs and launches that a compiler must build. Once they are built it names their
// files too, and its folder is the bundle that a backend loads. docs/bundles.md describes the format.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "xdna_gemm/design.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/plan.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm {

inline constexpr int manifest_version = 2;
inline constexpr std::string_view manifest_file_name = "manifest.json";
inline constexpr Index max_manifest_launches = 16384;

enum class Toolchain {
  iron,         // amd/IRON's GEMM, built elsewhere: one xclbin for a family. builtin rebuilds it
  whole_array,  // mlir-aie's example: one xclbin for each launch shape
  builtin,      // this project's own design, which needs only mlir-aie's wheels: one xclbin for a family
};

// Otherwise a family's one xclbin has runtime parameters, and serves every shape.
constexpr bool compiles_each_shape(Toolchain toolchain) { return toolchain == Toolchain::whole_array; }

// What a product is for, in any words, such as "dX qkv".
struct ProblemRole {
  std::string name;
  Index calls = 1;  // in one step
  friend bool operator==(const ProblemRole&, const ProblemRole&) = default;
};

// A product, cut as the planner of the release that wrote the manifest cut it.
struct Problem {
  Shape shape = {};
  std::vector<ProblemRole> roles = {};
  Shape padded = {};
  std::vector<Launch> launches = {};  // in a Plan's order
  friend bool operator==(const Problem&, const Problem&) = default;
};

// A file in the manifest's folder.
struct Artefact {
  std::string file;    // a bare name
  std::string sha256;  // 64 lower-case hex digits
  friend bool operator==(const Artefact&, const Artefact&) = default;
};

// What the compiler made for one launch shape.
struct BuiltLaunch {
  Shape launch;
  Artefact stream;
  std::optional<Artefact> xclbin = {};  // with whole_array alone
  friend bool operator==(const BuiltLaunch&, const BuiltLaunch&) = default;
};

// Values of M, with both ends included.
struct RowRange {
  Index first = 1;
  Index last = max_dimension;
  constexpr bool contains(Index rows) const { return first <= rows && rows <= last; }
  friend bool operator==(const RowRange&, const RowRange&) = default;
};

// One design, and the products that it is meant for.
struct Family {
  std::string name = {};
  Design design = {};  // a manifest's families share device, format and rounding
  RowRange rows = {};
  bool enabled = true;
  std::vector<Problem> problems = {};

  // The build sets the rest.
  bool rearms_barrier = false;           // its cores read new parameters before every launch
  std::optional<Artefact> xclbin = {};   // unless the toolchain compiles each shape
  std::vector<BuiltLaunch> builds = {};  // one for each of launch_shapes()
  friend bool operator==(const Family&, const Family&) = default;
};

struct Manifest {
  Toolchain toolchain = Toolchain::builtin;
  std::optional<std::string> toolchain_version = {};  // the build sets it
  std::vector<Family> families = {};
  std::filesystem::path path = {};  // the file that it was read from; not stored

  bool built() const { return toolchain_version.has_value(); }
  std::filesystem::path path_of(const Artefact& artefact) const { return path.parent_path() / artefact.file; }
};

// The distinct shapes of a family's launches, in order of first use.
XDNA_GEMM_API std::vector<Shape> launch_shapes(const Family& family);

// The files that run a launch shape, whichever toolchain made them. They point into the family.
struct LaunchArtefacts {
  const Artefact* xclbin = nullptr;  // null if the family cannot run the shape
  const Artefact* stream = nullptr;  // null if the compiler made none for it
};

XDNA_GEMM_API LaunchArtefacts find_artefacts(const Family& family, Shape launch);

// How the family runs any product. One that it lists keeps its stored launches, whatever today's planner
// would choose. Another is planned afresh, or with whole_array is covered by copies of one listed launch.
// Padding may then exceed a block, but every launch holds some of the product.
XDNA_GEMM_API Plan make_plan(Shape problem, const Family& family, Toolchain toolchain);

struct ProblemRequest {
  Shape shape = {};
  std::vector<ProblemRole> roles = {};
};

struct ManifestOptions {
  Design design = {};
  Toolchain toolchain = Toolchain::builtin;
  bool narrow_family = false;  // adds "narrow", for products of a few rows, beside "wide"
};

// An unbuilt manifest. Requests for one shape are merged. Throws if there are none, for an empty shape, and
// for a design that the toolchain cannot build.
XDNA_GEMM_API Manifest make_manifest(std::span<const ProblemRequest> requests,
                                     const ManifestOptions& options = {});

XDNA_GEMM_API std::vector<ProblemRequest> problem_requests(std::span<const WorkloadGemm> workload);

// Reads a manifest, built or not, from a file or from a folder's manifest.json. It opens no artefact.
XDNA_GEMM_API Manifest read_manifest(const std::filesystem::path& path);

// The file that a path names: the path itself, or the manifest.json in it if it is a folder.
XDNA_GEMM_API std::filesystem::path manifest_file(const std::filesystem::path& path);

// The same for a new manifest. Anything that does not end in .json is the bundle's folder, which this makes.
XDNA_GEMM_API std::filesystem::path prepare_manifest_file(const std::filesystem::path& path);

// Both throw for a manifest that read_manifest would refuse. A folder means its manifest.json.
XDNA_GEMM_API std::string to_json(const Manifest& manifest);
XDNA_GEMM_API void write_manifest(const std::filesystem::path& path, const Manifest& manifest);

// Throws unless a manifest that was read is built, and each of its files is there with the right hash.
XDNA_GEMM_API void check_bundle(const Manifest& manifest);

// check_bundle, and then that each xclbin holds its family's design. A context does this.
XDNA_GEMM_API void check_bundle_designs(const Manifest& manifest);

// Throws unless each stream computes its launch on the simulator, through the routes of its xclbin.
XDNA_GEMM_API void check_bundle_streams(const Manifest& manifest);

// A file's bare name and its hash.
XDNA_GEMM_API Artefact hash_artefact(const std::filesystem::path& file);

XDNA_GEMM_API std::string_view to_string(Toolchain toolchain);
XDNA_GEMM_API Toolchain parse_toolchain(std::string_view name);

}  // namespace xdna_gemm
