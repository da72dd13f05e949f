// The files of a built manifest.
#include <fmt/ranges.h>
#include <mbedtls/sha256.h>

#include <algorithm>
#include <array>
#include <set>

#include "support/fail.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {
namespace {

// An xclbin or a stream takes about a megabyte at most.
constexpr std::uint64_t max_artefact_bytes = std::uint64_t{1} << 28;

std::string build_command(const Manifest& manifest) {
  return fmt::format("`make bundle MANIFEST={} BUNDLE={}`", manifest.path.string(),
                     manifest.path.parent_path().string());
}

void check_file(const Artefact& artefact, const Manifest& manifest) {
  const std::filesystem::path path = manifest.path_of(artefact);
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) {
    fail(ErrorCode::io, "{} is missing from the bundle: copy the whole folder, or run {}", path.string(),
         build_command(manifest));
  }
  if (const std::string found = hash_artefact(path).sha256; found != artefact.sha256) {
    fail(ErrorCode::bad_file, "{} has the wrong SHA-256, {} where the manifest says {}: run {}",
         path.string(), found, artefact.sha256, build_command(manifest));
  }
}

}  // namespace

Artefact hash_artefact(const std::filesystem::path& file) {
  constexpr std::uint64_t block_bytes = 1 << 16;
  const InputFile input(file);
  input.check_size(max_artefact_bytes);
  mbedtls_sha256_context hash;
  mbedtls_sha256_init(&hash);
  int status = mbedtls_sha256_starts(&hash, 0);
  std::vector<unsigned char> block;
  for (std::uint64_t offset = 0; offset < input.size_bytes(); offset += block_bytes) {
    block.resize(std::min(block_bytes, input.size_bytes() - offset));
    input.read(offset, std::as_writable_bytes(std::span(block)));
    status |= mbedtls_sha256_update(&hash, block.data(), block.size());
  }
  std::array<unsigned char, 32> digest{};
  status |= mbedtls_sha256_finish(&hash, digest.data());
  if (status != 0) fail(ErrorCode::io, "cannot hash {}", file.string());
  return {file.filename().string(), fmt::format("{:02x}", fmt::join(digest, ""))};
}

void check_bundle(const Manifest& manifest) {
  if (!manifest.built()) {
    fail(ErrorCode::bad_file,
         "{0} is not built yet: run `xdna-gemm-iron {0}` (or `make bundle MANIFEST={0}`) in the compiler's "
         "environment, and use the folder that it writes",
         manifest.path.string());
  }
  std::set<std::string> checked;  // any number of builds may name one file
  const auto check = [&](const Artefact& artefact) {
    if (checked.insert(artefact.sha256 + artefact.file).second) check_file(artefact, manifest);
  };
  for (const Family& family : manifest.families) {
    if (family.xclbin) check(*family.xclbin);
    for (const BuiltLaunch& build : family.builds) {
      check(build.stream);
      if (build.xclbin) check(*build.xclbin);
    }
  }
}

std::vector<Shape> launch_shapes(const Family& family) {
  std::vector<Shape> shapes;
  std::set<Shape> seen;
  for (const Problem& problem : family.problems) {
    for (const Launch& launch : problem.launches) {
      if (seen.insert(launch.problem).second) shapes.push_back(launch.problem);
    }
  }
  return shapes;
}

LaunchArtefacts find_artefacts(const Family& family, Shape launch) {
  LaunchArtefacts found{.xclbin = family.xclbin ? &*family.xclbin : nullptr};
  const auto build = std::ranges::find(family.builds, launch, &BuiltLaunch::launch);
  if (build == family.builds.end()) return found;
  found.stream = &build->stream;
  if (const auto& own = build->xclbin) found.xclbin = &*own;
  return found;
}

}  // namespace xdna_gemm
