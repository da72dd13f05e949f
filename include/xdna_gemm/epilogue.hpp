// What every backend does with a finished sum s of products, in this order and in f32:
//
//   y = alpha * s
//   y = fma(beta, C, y)    unless beta is 0, when C is not read
//   y = y + bias[column]   if there is a bias
//   pre_activation = y     if there is such a view
//   C = activation(y)
#pragma once

#include <span>
#include <string_view>

#include "xdna_gemm/export.h"
#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm {

enum class Activation {
  none,
  gelu,  // GPT-2's form: y/2 (1 + tanh(sqrt(2/pi) (y + 0.044715 y^3)))
  relu,
  silu,  // y / (1 + exp(-y))
  // These give y times the function's slope at pre_activation, which they read and do not write.
  gelu_backward,
  relu_backward,
  silu_backward,
};

XDNA_GEMM_API Activation parse_activation(std::string_view name);  // as the enumerator is spelt

struct Epilogue {
  float alpha = 1;  // with 0, A and B are not read, as in BLAS
  float beta = 0;
  std::span<const float> bias = {};  // N values, or none
  Activation activation = Activation::none;
  MatrixView<float> pre_activation = {};  // M x N, or none: keeps the activation's input for a backward pass
};

}  // namespace xdna_gemm
