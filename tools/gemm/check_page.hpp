// The page that `check --html` writes: the wrong tiles, over the plan's picture of the array.
#pragma once

#include <string>

#include "xdna_gemm/verify.hpp"

namespace xdna_gemm::cli {

std::string check_page(const Verdict& verdict);

}  // namespace xdna_gemm::cli
