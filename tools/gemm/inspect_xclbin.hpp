// xdna-gemm inspect, of an xclbin: which GEMM it holds, if any.
#pragma once

#include "gemm/commands.hpp"

namespace xdna_gemm::cli {

inline constexpr int inspect_json_version = 1;

ExitStatus inspect_xclbin(const InspectCommand& command);

}  // namespace xdna_gemm::cli
