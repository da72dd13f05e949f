#include "src/io/gpt2_config.hpp"

#include "src/manifest/json_field.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {

Gpt2Shape read_gpt2_config(const std::filesystem::path& path) {
  return Gpt2ConfigFile(file_or_in_folder(path, "config.json"), max_json_file_bytes,
                        "list the model's shapes instead")
      .shape();
}

}  // namespace xdna_gemm
