// What the commands take from the programs' common code.
#pragma once

#include "common/console.hpp"
#include "common/context_flags.hpp"

namespace finetune {

using xdna_gemm::cli::describe;
using xdna_gemm::cli::format_duration;
using xdna_gemm::cli::note;
using xdna_gemm::cli::print;
using xdna_gemm::cli::ProgressLine;

}  // namespace finetune
