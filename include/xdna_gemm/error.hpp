// The one exception that the library throws, apart from std::bad_alloc.
#pragma once

#include <stdexcept>
#include <string>

#include "xdna_gemm/export.h"

namespace xdna_gemm {

// The values are those that the C functions return.
enum class ErrorCode {
  invalid_argument = 1,  // a shape, view or option that makes no sense or is past a limit
  illegal_design = 2,    // a design or launch that the device cannot hold
  bad_file = 3,          // a file that is truncated, malformed or of another version
  io = 4,                // the system refused to read or write
  unsupported = 5,       // a sound request that this build, backend or machine cannot serve
  device_fault = 6,      // the NPU or its simulator failed, hung or gave a wrong answer
};

// what() names the cause and, where there is one, the fix. It is one line of UTF-8.
class XDNA_GEMM_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message);
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace xdna_gemm
