#include "src/manifest/xclbins.hpp"

#include <cstdlib>

#include "src/manifest/bundle.hpp"
#include "src/xclbin/xclbin_file.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {

std::optional<Xclbin> read_checked_xclbin(const Manifest& manifest, const Family& family,
                                          const Artefact& artefact) {
  constexpr const char* trust_variable = "XDNA_GEMM_TRUST_XCLBIN";
  const std::filesystem::path path = manifest.path_of(artefact);
  Xclbin xclbin = parse_xclbin(read_sealed_file(manifest, artefact, max_xclbin_bytes), path);
  const bool is_gemm = !xclbin.readings.empty();
  const char* const trust = std::getenv(trust_variable);
  if (!is_gemm && trust != nullptr && std::string_view(trust) == "1") return std::nullopt;
  try {
    check_xclbin(xclbin, family.design);
  } catch (const Error& error) {
    fail(error.code(), "{} is not the design of family '{}': {}. Build the bundle again{}", path.string(),
         family.name, error.what(),
         is_gemm ? "" : fmt::format(", or set {}=1 to rely on the known-answer tests", trust_variable));
  }
  return xclbin;
}

void check_bundle_designs(const Manifest& manifest) {
  check_bundle(manifest);
  for (const Family& family : manifest.families) {
    if (family.xclbin) read_checked_xclbin(manifest, family, *family.xclbin);
    for (const BuiltLaunch& build : family.builds) {
      if (build.xclbin) read_checked_xclbin(manifest, family, *build.xclbin);
    }
  }
}

}  // namespace xdna_gemm
