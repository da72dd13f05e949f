// The one way to read a bundle's file, which may have changed since the bundle was checked.
#pragma once

#include <cstdint>
#include <string>

#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {

// Throws unless the very bytes that it returns have the manifest's hash.
std::string read_sealed_file(const Manifest& manifest, const Artefact& artefact, std::uint64_t max_bytes);

}  // namespace xdna_gemm
