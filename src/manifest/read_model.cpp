// The sizes of a model's weights, from its config.json.
#include "src/manifest/json_field.hpp"
#include "support/config_file.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {
namespace {

constexpr std::string_view other_model_advice = "list the model's shapes instead";

ConfigFile open_config(const std::filesystem::path& path) {
  std::error_code ignored;  // opening the file reports it
  return {std::filesystem::is_directory(path, ignored) ? path / "config.json" : path, max_json_file_bytes};
}

ModelShape gated_decoder(const ConfigFile& file) {
  const auto [layers, channels, vocabulary, mlp_channels, heads, key_heads, head_channels] =
      file.llama_sizes();
  return {layers,
          channels,
          vocabulary,
          {
              {Layer::qkv, channels, (heads + 2 * key_heads) * head_channels, layers},
              {Layer::attention_projection, heads * head_channels, channels, layers},
              {Layer::fc, channels, 2 * mlp_channels, layers},
              {Layer::mlp_projection, mlp_channels, channels, layers},
              {Layer::logits, channels, vocabulary, 1},
          }};
}

}  // namespace

ModelShape read_model_config(const std::filesystem::path& path) {
  const ConfigFile file = open_config(path);
  const std::string type =
      file.require_type({"gpt2", "llama", "mistral", "qwen2", "qwen3"}, other_model_advice);
  return type == "gpt2" ? model_shape(file.gpt2_shape()) : gated_decoder(file);
}

}  // namespace xdna_gemm
