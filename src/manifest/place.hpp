// Where a manifest lies, when users may name it by its folder.
#pragma once

#include <filesystem>
#include <string_view>

#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {

inline std::filesystem::path file_or_in_folder(const std::filesystem::path& path,
                                               std::string_view name = manifest_file_name) {
  std::error_code ignored;  // opening the file reports it
  return std::filesystem::is_directory(path, ignored) ? path / name : path;
}

// For a new one. Anything that does not end in .json is the bundle's folder, which this makes.
inline std::filesystem::path prepare_manifest_file(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  const bool is_file = path.extension() == ".json" || (fs::exists(path) && !fs::is_directory(path));
  fs::path file = is_file ? path : path / manifest_file_name;
  std::error_code ignored;  // writing the file reports it
  fs::create_directories(file.parent_path(), ignored);
  return file;
}

}  // namespace xdna_gemm
