// Where a manifest lies, when users may name it by its folder.
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {

std::filesystem::path manifest_file(const std::filesystem::path& path) {
  std::error_code ignored;  // opening the file reports it
  return std::filesystem::is_directory(path, ignored) ? path / manifest_file_name : path;
}

std::filesystem::path prepare_manifest_file(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  const bool is_file = path.extension() == ".json" || (fs::exists(path) && !fs::is_directory(path));
  fs::path file = is_file ? path : path / manifest_file_name;
  std::error_code ignored;  // writing the file reports it
  fs::create_directories(file.parent_path(), ignored);
  return file;
}

}  // namespace xdna_gemm
