// No output of a program may replace one of its inputs.
#pragma once

#include <filesystem>
#include <vector>

#include "support/fail.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm::cli {

// Neither need exist yet.
inline bool same_file(const std::filesystem::path& one, const std::filesystem::path& other) {
  namespace fs = std::filesystem;
  std::error_code ignored;  // a pipe has no real path, and an absent file no identity
  if (fs::equivalent(one, other, ignored)) return true;
  const fs::path real = fs::weakly_canonical(fs::absolute(one, ignored), ignored);
  return !real.empty() && real == fs::weakly_canonical(fs::absolute(other, ignored), ignored);
}

// Throws if `output` is one of `kept`, under any name.
inline void refuse_overwriting(const std::filesystem::path& output,
                               const std::vector<std::filesystem::path>& kept) {
  for (const std::filesystem::path& path : kept) {
    if (!same_file(output, path)) continue;
    fail(ErrorCode::invalid_argument, "writing {} would overwrite {}: choose another place for the output",
         output.string(), path.string());
  }
}

}  // namespace xdna_gemm::cli
