// A bundle's xclbins, as evidence against its manifest and its streams.
#pragma once

#include <optional>

#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm {

// Throws unless the file holds the family's design. None if it holds no GEMM that we can read and the user
// vouches for it, since a later compiler may configure the array in some new way.
std::optional<Xclbin> read_checked_xclbin(const Manifest& manifest, const Family& family,
                                          const Artefact& artefact);

}  // namespace xdna_gemm
