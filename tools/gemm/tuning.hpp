// How `plan` and `manifest` print estimates and rankings.
#pragma once

#include <cstdio>
#include <string>

#include "xdna_gemm/tune.hpp"

namespace xdna_gemm::cli {

// Such as "1.234 ms on the NPU (a model, not a measurement); bottleneck: dma".
std::string describe_estimate(const Estimate& estimate);

void print_tuning(std::FILE* to, const Tuning& tuning);

}  // namespace xdna_gemm::cli
