// The NPU, through XRT. driver_xrt.cpp holds every call of it; a build without XRT has driver_missing.cpp.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/staged/driver.hpp"

namespace xdna_gemm::npu {

struct OpenDevice {
  std::string name;  // as XRT reports it
  std::unique_ptr<staged::Driver> driver;
};

// Throws ErrorCode::unsupported, with the cause and the fix, if there is no NPU that this process can use.
OpenDevice open_device();

// The version that the library was built against. None in a build without XRT.
std::optional<std::string> linked_xrt_version();

inline constexpr const char* how_to_get_xrt =
    "install XRT 2.19 or later (libxrt-dev and libxrt-npu2 on Debian 13 backports and Ubuntu 26.04, xrt and "
    "xrt-plugin-amdxdna on Arch), then build again: `make clean build`, or repeat the `pip install` with "
    "`--force-reinstall --no-cache-dir -Ccmake.define.XDNA_GEMM_XRT=ON`";

}  // namespace xdna_gemm::npu
