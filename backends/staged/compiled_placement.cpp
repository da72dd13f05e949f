#include "backends/staged/compiled_placement.hpp"

#include "src/manifest/xclbins.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {

Placement staged::compiled_placement(const Manifest& manifest, const Family& family, Shape launch) {
  const LaunchArtefacts files = find_artefacts(family, launch);
  const std::filesystem::path stream = manifest.path_of(*files.stream);
  const std::optional<Xclbin> xclbin = read_checked_xclbin(manifest, family, *files.xclbin);
  try {
    Placement placement = learn_placement(read_stream_file(stream), launch, family.design);
    if (xclbin) check_routes(*xclbin, placement);
    return placement;
  } catch (const Error& error) {
    fail(error.code(), "the bundle's stream {} fails its check: {}", stream.string(), error.what());
  }
}

void check_bundle_streams(const Manifest& manifest) {
  for (const Family& family : manifest.families) {
    std::optional<Placement> first;
    for (const BuiltLaunch& build : family.builds) {
      const Placement placement = staged::compiled_placement(manifest, family, build.launch);
      if (!family.xclbin) continue;
      if (!first) first = placement;
      if (!same_cores(placement, *first)) {
        fail(ErrorCode::bad_file,
             "{} and {} were compiled for different cores, and cannot share {}: build them together",
             family.builds.front().stream.file, build.stream.file, family.xclbin->file);
      }
    }
  }
}

}  // namespace xdna_gemm
