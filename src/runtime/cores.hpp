// How many threads are worth running.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace xdna_gemm {

// The numbers of the hardware threads in this thread's affinity mask.
std::vector<int> allowed_cpus();

// The physical cores that `cpus` lie on, or the control group's quota if that is less. A core's two hardware
// threads share its multipliers, so the second adds nothing to a product.
int count_cores(std::span<const int> cpus, const std::filesystem::path& root = "/");

}  // namespace xdna_gemm
