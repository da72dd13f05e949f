// What a bundle's compiled stream says of its xclbin.
#pragma once

#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/placement.hpp"

namespace xdna_gemm::staged {

// The family has a stream for `launch`. Throws unless it computes that product, through its xclbin's routes.
Placement compiled_placement(const Manifest& manifest, const Family& family, Shape launch);

}  // namespace xdna_gemm::staged
