#include "src/manifest/json_field.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {

Gpt2Shape read_gpt2_config(const std::filesystem::path& path) {
  const std::filesystem::path file = file_or_in_folder(path, "config.json");
  const std::string text = read_file(file, max_json_file_bytes);
  return io::blame_file(file, [&] {
    const JsonField config = JsonField::parse(text);
    if (const std::string type = config["model_type"].text(); type != "gpt2") {
      fail(ErrorCode::unsupported, "model_type is '{:.80}', not 'gpt2': list the model's shapes instead",
           type);
    }
    const auto size = [&](std::string_view key, Index fallback) {
      const auto field = config.find(key);
      return field && !field->is_null() ? field->integer() : fallback;
    };
    // As in Transformers, the generic name of a size wins, and the defaults are GPT-2 small's.
    const Gpt2Shape small;
    return Gpt2Shape{.layers = size("num_hidden_layers", size("n_layer", small.layers)),
                     .channels = size("hidden_size", size("n_embd", small.channels)),
                     .vocabulary = size("vocab_size", small.vocabulary),
                     .mlp_channels = size("n_inner", small.mlp_channels)};
  });
}

}  // namespace xdna_gemm
