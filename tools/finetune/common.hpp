// The names that the whole fine-tuner shares.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <utility>

#include "src/base/fail.hpp"
#include "xdna_gemm/matrix.hpp"

namespace gpt2 {

using xdna_gemm::ErrorCode;
using xdna_gemm::fail;
using xdna_gemm::Index;
using xdna_gemm::Matrix;
using xdna_gemm::MatrixView;

using Token = std::int32_t;

}  // namespace gpt2
