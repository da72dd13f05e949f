// An xclbin once it is in memory, for a reader that hashes the bytes which it uses.
#pragma once

#include <string_view>

#include "xdna_gemm/xclbin.hpp"

namespace xdna_gemm {

// As read_xclbin. `path` is for messages.
Xclbin parse_xclbin(std::string_view contents, const std::filesystem::path& path);

}  // namespace xdna_gemm
