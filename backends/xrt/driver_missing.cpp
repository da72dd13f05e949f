#include "backends/xrt/driver.hpp"
#include "support/fail.hpp"

namespace xdna_gemm::npu {

OpenDevice open_device() { fail(ErrorCode::unsupported, "this build has no XRT: {}", how_to_get_xrt); }

std::optional<std::string> linked_xrt_version() { return std::nullopt; }

}  // namespace xdna_gemm::npu
