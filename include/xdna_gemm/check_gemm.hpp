// For a caller that must know that several products are all sound before it runs the first.
#pragma once

#include "xdna_gemm/context.hpp"

namespace xdna_gemm {

// Throws what Context::gemm() would for these shapes, strides and addresses. It touches no element.
XDNA_GEMM_API void check_gemm(InputView a, InputView b, MatrixView<float> c, const Epilogue& epilogue = {});
XDNA_GEMM_API void check_gemm(InputView a, InputView b, Bf16Output c, const Epilogue& epilogue = {});

}  // namespace xdna_gemm
