// The files of a built manifest.
#include "src/manifest/bundle.hpp"

#include <fmt/ranges.h>
#include <mbedtls/sha256.h>

#include <algorithm>
#include <array>
#include <set>

#include "support/fail.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm {
namespace {

// An xclbin or a stream takes about a megabyte at most.
constexpr std::uint64_t max_artefact_bytes = std::uint64_t{1} << 28;

std::string build_command(const Manifest& manifest) {
  return fmt::format("`make bundle MANIFEST={} BUNDLE={}`", manifest.path.string(),
                     manifest.path.parent_path().string());
}

// `read_block` gives the bytes from an offset on, and none at the end.
template <class ReadBlock>
std::string sha256_of(const std::filesystem::path& file, const ReadBlock& read_block) {
  mbedtls_sha256_context hash;
  mbedtls_sha256_init(&hash);
  int status = mbedtls_sha256_starts(&hash, 0);
  for (std::uint64_t offset = 0;;) {
    const auto block = read_block(offset);
    if (block.empty()) break;
    status |=
        mbedtls_sha256_update(&hash, reinterpret_cast<const unsigned char*>(block.data()), block.size());
    offset += block.size();
  }
  std::array<unsigned char, 32> digest{};
  status |= mbedtls_sha256_finish(&hash, digest.data());
  if (status != 0) fail(ErrorCode::io, "cannot hash {}", file.string());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::filesystem::path existing_path(const Manifest& manifest, const Artefact& artefact) {
  std::filesystem::path path = manifest.path_of(artefact);
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) {
    fail(ErrorCode::io, "{} is missing from the bundle: copy the whole folder, or run {}", path.string(),
         build_command(manifest));
  }
  return path;
}

void check_hash(const Manifest& manifest, const Artefact& artefact, const std::string& found) {
  if (found != artefact.sha256) {
    fail(ErrorCode::bad_file, "{} has the wrong SHA-256, {} where the manifest says {}: run {}",
         manifest.path_of(artefact).string(), found, artefact.sha256, build_command(manifest));
  }
}

}  // namespace

Artefact hash_artefact(const std::filesystem::path& file) {
  constexpr std::uint64_t block_bytes = 1 << 16;
  const InputFile input(file);
  input.check_size(max_artefact_bytes);
  const auto read_block = [&](std::uint64_t offset) {
    return input.read(offset, std::min(input.size_bytes() - offset, std::uint64_t{block_bytes}));
  };
  return {file.filename().string(), sha256_of(file, read_block)};
}

std::string read_sealed_file(const Manifest& manifest, const Artefact& artefact, std::uint64_t max_bytes) {
  const std::filesystem::path path = existing_path(manifest, artefact);
  std::string contents = read_file(path, max_bytes);
  const auto rest = [&](std::uint64_t offset) { return std::string_view(contents).substr(offset); };
  check_hash(manifest, artefact, sha256_of(path, rest));
  return contents;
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
    if (checked.insert(artefact.sha256 + artefact.file).second)
      check_hash(manifest, artefact, hash_artefact(existing_path(manifest, artefact)).sha256);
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
