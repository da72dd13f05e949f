#include "src/runtime/cores.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <cmath>
#include <fstream>
#include <set>

#include "support/cgroup.hpp"

namespace xdna_gemm {

std::vector<int> allowed_cpus() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof(mask), &mask);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

int count_cores(std::span<const int> cpus, const std::filesystem::path& root) {
  std::set<int> first_siblings;
  for (const int cpu : cpus) {
    std::ifstream siblings(root /
                           fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    int first = 0;
    first_siblings.insert(siblings >> first ? first : cpu);
  }
  const auto cores = static_cast<double>(first_siblings.size());
  return static_cast<int>(
      std::max(1.0, std::min(cores, std::ceil(cgroup_limit("cpu.max", root).value_or(cores)))));
}

}  // namespace xdna_gemm
