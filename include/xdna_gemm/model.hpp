// A language model as data: its tensors' names and sizes, and what each layer does. The planner and the
// fine-tuner both work from this alone, so they cannot disagree about a model.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "xdna_gemm/export.h"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

inline constexpr Index max_model_layers = 1024;

// A product's place in the model.
enum class Layer { qkv, attention_projection, fc, mlp_projection, logits };

// What Transformers and PEFT call a linear layer. Its tensors are NAME.weight and NAME.bias.
struct ModuleDescription {
  std::string name = {};
  Index out = 0;
  friend bool operator==(const ModuleDescription&, const ModuleDescription&) = default;
};

// Modules that read the same input, such as Q, K and V, are stacked to make one product.
struct LinearDescription {
  Index in = 0;
  std::vector<ModuleDescription> modules = {};
  bool has_bias = false;

  Index out() const {
    Index sum = 0;
    for (const ModuleDescription& module : modules) sum += module.out;
    return sum;
  }
  friend bool operator==(const LinearDescription&, const LinearDescription&) = default;
};

enum class NormKind {
  none,
  layer,         // LayerNorm, with a bias
  rms,           // RMSNorm
  rms_plus_one,  // the same, with a gain of 1 + the stored weight
};

struct NormDescription {
  NormKind kind = NormKind::none;
  std::string name = {};
  friend bool operator==(const NormDescription&, const NormDescription&) = default;
};

// Pair i of a head's first 2 n channels turns by theta^(-i / n) / stretch[i] radians a position, where n is
// the count of stretches. That is all that Llama 3's scaling, YaRN and the others come to.
struct RotaryDescription {
  double theta = 10000;
  std::vector<double> stretch = {};
  std::vector<double> long_stretch = {};  // if any, for a sequence of more than `short_positions`
  Index short_positions = 0;
  double gain = 1;  // of the channels that turn
  friend bool operator==(const RotaryDescription&, const RotaryDescription&) = default;
};

// Always causal.
struct AttentionDescription {
  Index heads = 1;
  Index key_heads = 1;  // divides `heads`
  Index head_channels = 0;
  float scale = 1;                         // of the scores
  Index window = 0;                        // the positions that a query sees, its own included; 0 is all
  std::optional<std::size_t> rotary = {};  // in ModelDescription::rotaries

  Index query_channels() const { return heads * head_channels; }
  Index key_channels() const { return key_heads * head_channels; }
  friend bool operator==(const AttentionDescription&, const AttentionDescription&) = default;
};

// In a gated one, the first half of fc's output is activated, and multiplies the second.
enum class MlpKind { gelu, gated_silu, gated_gelu };

// In the order of the forward pass. The names in it follow `name` and a dot.
struct BlockDescription {
  std::string name = {};  // such as "model.layers.3"

  NormDescription attention_norm = {};
  LinearDescription qkv = {};
  NormDescription query_norm = {};  // of each head
  NormDescription key_norm = {};
  AttentionDescription attention = {};
  LinearDescription attention_projection = {};
  NormDescription attention_output_norm = {};

  NormDescription mlp_norm = {};
  LinearDescription fc = {};
  MlpKind mlp = MlpKind::gelu;
  LinearDescription mlp_projection = {};
  NormDescription mlp_output_norm = {};

  float branch_scale = 1;  // of what each half adds to the residual stream

  const LinearDescription& linear(Layer layer) const {
    if (layer == Layer::qkv) return qkv;
    if (layer == Layer::attention_projection) return attention_projection;
    return layer == Layer::fc ? fc : mlp_projection;
  }
  friend bool operator==(const BlockDescription&, const BlockDescription&) = default;
};

inline constexpr Layer block_layers[] = {Layer::qkv, Layer::attention_projection, Layer::fc,
                                         Layer::mlp_projection};

inline constexpr const char* head_name = "lm_head";

struct ModelDescription {
  std::string type = {};        // config.json's model_type
  std::string class_name = {};  // in Transformers
  Index channels = 0;
  Index vocabulary = 0;
  Index padded_vocabulary = 0;  // the logits' columns
  Index positions = 0;          // the longest context
  float norm_epsilon = 0;

  std::string token_embedding = {};     // a module's name
  std::string position_embedding = {};  // the same, or empty
  float embedding_scale = 1;
  std::vector<RotaryDescription> rotaries = {};
  std::vector<BlockDescription> blocks = {};
  NormDescription final_norm = {};
  bool ties_head = false;  // the head's weight is the token embedding
  float logit_scale = 1;

  bool head_needs_bf16 = false;      // it trains badly with its head in bfp16
  bool trains_head_at_once = false;  // see head_slice_rows()

  // How files hold the tensors.
  std::string unstored_prefix = {};  // of the modules' names
  bool stores_transposed = false;    // the blocks' weights are [in, out]

  // Of a module's "weight" or "bias", in a file.
  std::string tensor_name(std::string_view module, std::string_view kind = "weight") const {
    if (module.starts_with(unstored_prefix)) module.remove_prefix(unstored_prefix.size());
    return std::string(module) + "." + std::string(kind);
  }

  Index layers() const { return std::ssize(blocks); }
  friend bool operator==(const ModelDescription&, const ModelDescription&) = default;
};

// From a Hugging Face config.json, or from a folder's. Each field that bears on the model's results is
// honoured, or else refused by name.
XDNA_GEMM_API ModelDescription read_model_config(const std::filesystem::path& path);

// The same from such a file's text.
XDNA_GEMM_API ModelDescription parse_model_config(std::string_view text);

}  // namespace xdna_gemm
