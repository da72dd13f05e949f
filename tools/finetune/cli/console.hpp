// What the commands take from the programs' common code.
#pragma once

#include "model/rows.hpp"
#include "tools/common/console.hpp"
#include "tools/common/context_flags.hpp"

namespace gpt2::cli {

using xdna_gemm::cli::describe;
using xdna_gemm::cli::format_duration;
using xdna_gemm::cli::note;
using xdna_gemm::cli::print;
using xdna_gemm::cli::ProgressLine;

// The model's own kernels then use its instruction set too.
inline xdna_gemm::Context open_context(const xdna_gemm::ContextFlags& flags) {
  const xdna_gemm::Context context = xdna_gemm::cli::make_context(flags);
  rows::use_target(context.cpu_target());
  return context;
}

}  // namespace gpt2::cli
