// No output of a program may replace one of its inputs, nor an earlier result unasked.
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

// Throws if `output` is a file with something in it. A device or a pipe has nothing to lose.
inline void refuse_existing(const std::filesystem::path& output) {
  if (!std::filesystem::is_regular_file(output) || std::filesystem::is_empty(output)) return;
  fail(ErrorCode::invalid_argument, "{} already exists: choose another name, or add --overwrite",
       output.string());
}

}  // namespace xdna_gemm::cli
