// The context that a command's flags ask for, and what to tell the user about it.
#pragma once

#include <string>

#include "xdna_gemm/named_options.hpp"

namespace xdna_gemm::cli {

// Says on standard error what `auto` chose and why, or which streams `sim` checks.
Context make_context(const ContextFlags& flags);

// Such as "bf16 on xrt (AVX2, 8 threads; family wide ran 147 products)".
std::string describe(const Context& context);

}  // namespace xdna_gemm::cli
