// The names that the whole fine-tuner shares.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <utility>

#include "support/fail.hpp"
#include "xdna_gemm/matrix.hpp"

namespace finetune {

using xdna_gemm::Bf16;
using xdna_gemm::ErrorCode;
using xdna_gemm::fail;
using xdna_gemm::Index;
using xdna_gemm::InputView;
using xdna_gemm::Matrix;
using xdna_gemm::MatrixView;

using Token = std::int32_t;

// Of rows or of tokens.
struct Stretch {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
};

}  // namespace finetune
