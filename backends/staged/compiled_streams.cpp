#include "backends/staged/compiled_streams.hpp"

#include "src/manifest/bundle.hpp"
#include "src/manifest/xclbins.hpp"
#include "src/stream/stream_file.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace staged {

std::vector<std::uint32_t> CompiledStreams::read(Shape launch) {
  const Artefact& file = file_of(launch);
  std::vector<std::uint32_t> words =
      parse_stream_file(read_sealed_file(manifest_, file, max_stream_file_bytes), manifest_.path_of(file));
  if (!checked_.contains(launch)) checked_.emplace(launch, learn(words, launch));
  return words;
}

const Placement& CompiledStreams::placement(Shape launch) {
  if (!checked_.contains(launch)) read(launch);
  return checked_.at(launch);
}

Placement CompiledStreams::learn(std::span<const std::uint32_t> words, Shape launch) const {
  const std::optional<Xclbin> xclbin =
      read_checked_xclbin(manifest_, family_, *find_artefacts(family_, launch).xclbin);
  try {
    Placement placement = learn_placement(words, launch, family_.design);
    if (xclbin) check_routes(*xclbin, placement);
    if (family_.xclbin && !checked_.empty() && !same_cores(placement, checked_.begin()->second)) {
      fail(ErrorCode::bad_file,
           "it and {} were compiled for different cores, and cannot share {}: build them together",
           file_of(checked_.begin()->first).file, family_.xclbin->file);
    }
    return placement;
  } catch (const Error& error) {
    fail(error.code(), "the bundle's stream {} fails its check: {}",
         manifest_.path_of(file_of(launch)).string(), error.what());
  }
}

}  // namespace staged

void check_bundle_streams(const Manifest& manifest) {
  for (const Family& family : manifest.families) {
    staged::CompiledStreams streams(manifest, family);
    for (const BuiltLaunch& build : family.builds) streams.read(build.launch);
  }
}

}  // namespace xdna_gemm
