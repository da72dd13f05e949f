// All that the fine-tuner knows of an architecture is the library's description of it.
#pragma once

#include "common.hpp"
#include "xdna_gemm/model.hpp"

namespace finetune {

using Config = xdna_gemm::ModelDescription;
using xdna_gemm::AttentionDescription;
using xdna_gemm::BlockDescription;
using xdna_gemm::head_name;
using xdna_gemm::NormKind;

}  // namespace finetune
