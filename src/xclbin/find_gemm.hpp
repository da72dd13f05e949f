// Recognises the whole-array GEMM in a configuration. A compiler may put any part on any tile, so this
// follows the routes and never the coordinates.
#pragma once

#include "src/xclbin/configuration.hpp"
#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm::xclbin {

Xclbin find_gemm(const Configuration& configuration);

}  // namespace xdna_gemm::xclbin
