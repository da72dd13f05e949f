// Whether this machine is ready to run a bundle on its NPU, one requirement at a time.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "xdna_gemm/export.h"

namespace xdna_gemm {

// The XRT that the library was built against. Without one it cannot use an NPU.
XDNA_GEMM_API std::optional<std::string> xrt_version();

// That version in words, or else how to get a build that has XRT.
XDNA_GEMM_API std::string xrt_status();

struct Diagnosis {
  std::string check;  // such as "driver" or "bundle"; docs/npu.md lists them
  bool passed = false;
  std::string finding;  // for a failure, with the fix
};

// Checks the bundle only if a manifest is given. If all else passes, that runs its known-answer tests on the
// NPU.
XDNA_GEMM_API std::vector<Diagnosis> diagnose(const std::filesystem::path& manifest = {});

}  // namespace xdna_gemm
