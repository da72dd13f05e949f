// The limits that a container or systemd puts on this process, by version 2 of Linux's control groups.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace xdna_gemm {

// The tightest of its group and those above it. A file of two numbers, such as cpu.max, gives their ratio.
inline std::optional<double> cgroup_limit(const char* name, const std::filesystem::path& root = "/") {
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string line;
  while (std::getline(memberships, line) && !line.starts_with("0::/")) {
  }
  std::optional<double> least;
  if (!memberships) return least;
  for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
    std::ifstream file(root / "sys/fs/cgroup" / group / name);
    if (double limit = 0; file >> limit) {
      if (double period = 0; file >> period) limit /= period;
      least = std::min(limit, least.value_or(limit));
    }
    if (group.empty()) return least;
  }
}

// The machine's, or less in a container.
inline double memory_limit_bytes() {
  const double installed = static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * ::getpagesize();
  return std::min(installed, cgroup_limit("memory.max").value_or(installed));
}

}  // namespace xdna_gemm
