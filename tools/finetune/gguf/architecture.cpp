#include "gguf/architecture.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace finetune {
namespace {

using xdna_gemm::LinearDescription;
using xdna_gemm::NormDescription;
using xdna_gemm::RotaryDescription;

// What llama.cpp's code for an architecture does. tests/peers/test_export.py checks every row against it.
struct GgufArchitecture {
  std::string_view type;
  std::string_view name;
  bool interleaves = false;
  bool reads_stretches = false;  // from tensors; the others take one factor for all pairs
  bool has_biases = false;
  bool is_stacked = false;  // Q, K and V are one tensor, and so are the gate and up
};

constexpr GgufArchitecture gguf_architectures[] = {
    {.type = "gemma3_text", .name = "gemma3"},
    {.type = "gpt2", .name = "gpt2", .has_biases = true, .is_stacked = true},
    {.type = "granite", .name = "granite", .interleaves = true, .has_biases = true},
    {.type = "granitemoehybrid", .name = "granite", .interleaves = true, .has_biases = true},
    {.type = "llama", .name = "llama", .interleaves = true, .reads_stretches = true, .has_biases = true},
    {.type = "mistral", .name = "llama", .interleaves = true, .reads_stretches = true},
    {.type = "phi3", .name = "phi3", .reads_stretches = true, .is_stacked = true},
    {.type = "qwen2", .name = "qwen2", .has_biases = true},
    {.type = "qwen3", .name = "qwen3"},
    {.type = "smollm3", .name = "smollm3", .interleaves = true},
};

// llama.cpp has these built in.
constexpr Index gemma_window_period = 6;
constexpr double gemma_window_theta = 10000;
constexpr Index gemma_27b_layers = 62;
constexpr Index smollm_unturned_period = 4;

// llama.cpp rounds a product's input to its weight's type, and that of granite-4.0-350m's ffn_down passes
// f16's range. So both halves of a block give results that are this much smaller, and residual_scale makes up
// for it.
constexpr float granite_headroom = 16;

const GgufArchitecture& gguf_architecture_of(const Config& config) {
  const auto* const found = std::ranges::find(gguf_architectures, config.type, &GgufArchitecture::type);
  if (found != std::end(gguf_architectures)) return *found;
  fail(ErrorCode::unsupported,
       "export has not been checked against llama.cpp for {}: use merge, and then llama.cpp's own converter",
       config.type);
}

bool stretches_all_by(const RotaryDescription& rotary, double factor) {
  return rotary.gain == 1 && rotary.long_stretch.empty() &&
         std::ranges::count(rotary.stretch, factor) == std::ssize(rotary.stretch);
}

class GgufDescriber {
 public:
  explicit GgufDescriber(const Config& config) : config_(config) {}

  GgufModel describe() && {
    model_.context = config_.positions;
    add_sizes();
    if (!config_.rotaries.empty()) add_rotary(config_.rotaries.front());
    is("gemma3") ? add_gemma_windows() : stay_within_windows();
    if (is("granite")) add_granite_scales();
    if (is("smollm3")) check_smollm_positions();
    set("context_length", model_.context);

    add_table("token_embd", config_.token_embedding, config_.vocabulary);
    if (!config_.position_embedding.empty())
      add_table("position_embd", config_.position_embedding, config_.positions).stays_f32 = true;
    for (Index layer = 0; layer < config_.layers(); ++layer)
      add_block(fmt::format("blk.{}.", layer), config_.blocks[layer]);
    add_norm("output_norm", "", config_.final_norm, config_.channels);
    if (!config_.ties_head) add_table("output", head_name, config_.vocabulary);
    return std::move(model_);
  }

 private:
  bool is(std::string_view name) const { return architecture_.name == name; }

  void set(std::string_view key, xdna_gemm::InputJson value) {
    model_.metadata[fmt::format("{}.{}", architecture_.name, key)] = std::move(value);
  }

  void require(bool holds, std::string_view what) const {
    if (holds) return;
    fail(ErrorCode::unsupported,
         "llama.cpp would compute this model differently, since its {} {}: use merge, and run the result in "
         "Transformers",
         architecture_.name, what);
  }

  void add_sizes() {
    const BlockDescription& block = config_.blocks.front();
    require(architecture_.has_biases || !(block.qkv.has_bias || block.fc.has_bias),
            "has no attention_bias or mlp_bias");
    require(
        attention_.query_channels() == config_.channels || !(block.qkv.has_bias || architecture_.is_stacked),
        "needs a head_dim of hidden_size / num_attention_heads");
    model_.metadata["general.architecture"] = architecture_.name;
    set("vocab_size", config_.vocabulary);
    set("block_count", config_.layers());
    set("embedding_length", config_.channels);
    set("feed_forward_length", block.mlp_projection.in);
    set("attention.head_count", attention_.heads);
    set("attention.head_count_kv", attention_.key_heads);
    set("attention.key_length", attention_.head_channels);
    set("attention.value_length", attention_.head_channels);
    set(config_.final_norm.kind == NormKind::layer ? "attention.layer_norm_epsilon"
                                                   : "attention.layer_norm_rms_epsilon",
        config_.norm_epsilon);
  }

  void add_rotary(const RotaryDescription& rotary) {
    set("rope.freq_base", rotary.theta);
    set("rope.dimension_count", 2 * rotary.stretch.size());
    if (stretches_all_by(rotary, 1)) return;
    if (stretches_all_by(rotary, rotary.stretch.front())) {
      set("rope.scaling.type", "linear");
      return set("rope.scaling.factor", rotary.stretch.front());
    }
    require(architecture_.reads_stretches, "can be given no rope_scaling but a linear one");
    set("rope.scaling.attn_factor", rotary.gain);
    const auto add = [&](const char* name, const std::vector<double>& stretch) {
      model_.tensors.push_back(
          {.name = name, .rows = std::ssize(stretch), .is_vector = true, .values = stretch});
    };
    const bool has_two = !rotary.long_stretch.empty();
    if (!has_two && !is("phi3")) return add("rope_freqs.weight", rotary.stretch);
    // llama.cpp chooses between these by the size of its context, and we by the length of the sequence.
    if (has_two) model_.context = std::min(model_.context, rotary.short_positions);
    set("rope.scaling.type", "longrope");
    set("rope.scaling.original_context_length", model_.context);
    add("rope_factors_short.weight", rotary.stretch);
    add("rope_factors_long.weight", has_two ? rotary.long_stretch : rotary.stretch);
  }

  // llama.cpp ignores them, which changes nothing until a sequence outgrows one.
  void stay_within_windows() {
    for (const BlockDescription& block : config_.blocks) {
      if (block.attention.window != 0) model_.context = std::min(model_.context, block.attention.window);
    }
  }

  void add_gemma_windows() {
    for (Index number = 1; const BlockDescription& block : config_.blocks) {
      require((block.attention.window == 0) == (number++ % gemma_window_period == 0),
              "has layer_types with full attention in every sixth layer, and no other");
    }
    const RotaryDescription& within = config_.rotaries.back();
    require(within.theta == gemma_window_theta && stretches_all_by(within, 1),
            "has a rope_theta of 10000 and no scaling in the layers with a window");
    set("attention.sliding_window", attention_.window);
  }

  // The factor for the queries that turns llama.cpp's scale of the scores into the model's.
  float gemma_query_factor() const {
    const Index size =
        config_.layers() == gemma_27b_layers ? config_.channels / attention_.heads : attention_.head_channels;
    return attention_.scale * std::sqrt(static_cast<float>(size));
  }

  void add_granite_scales() {
    set("embedding_scale", config_.embedding_scale);
    set("attention.scale", attention_.scale);
    set("residual_scale", config_.blocks.front().branch_scale * granite_headroom);
    set("logit_scale", 1 / config_.logit_scale);
    set("rope.scaling.finetuned", attention_.rotary.has_value());  // whether it has positions at all
  }

  void check_smollm_positions() const {
    for (Index number = 1; const BlockDescription& block : config_.blocks) {
      require(!block.attention.rotary == (number++ % smollm_unturned_period == 0),
              "has no_rope_layers with no positions in every fourth layer, and no other");
    }
  }

  GgufTensor& add_table(const std::string& name, const std::string& module, Index rows) {
    return model_.tensors.emplace_back(
        GgufTensor{.name = name + ".weight", .module = module, .rows = rows, .cols = config_.channels});
  }

  void add_norm(const std::string& name, const std::string& prefix, const NormDescription& norm, Index size,
                float factor = 1) {
    if (norm.kind == NormKind::none) return;
    GgufTensor gain{.name = name + ".weight", .module = prefix + norm.name, .rows = size, .is_vector = true};
    gain.offset = norm.kind == NormKind::rms_plus_one ? 1 : 0;
    gain.factor = factor;
    model_.tensors.push_back(gain);
    if (norm.kind == NormKind::layer) add_bias(name, gain);
  }

  void add_bias(const std::string& name, const GgufTensor& weight, float factor = 1) {
    model_.tensors.push_back({.name = name + ".bias",
                              .module = weight.module,
                              .kind = "bias",
                              .rows = weight.rows,
                              .is_vector = true,
                              .part = weight.part,
                              .interleaved_rows = weight.interleaved_rows,
                              .factor = factor});
  }

  // With more names than modules, the one module is cut into equal parts.
  void add_linear(const std::string& place, std::span<const char* const> names, const std::string& prefix,
                  const LinearDescription& linear) {
    const Index parts = std::ssize(names) / std::ssize(linear.modules);
    for (Index i = 0; i < std::ssize(names); ++i) {
      const std::string name = names[i];
      const auto& [module, rows] = linear.modules[i / parts];
      const bool interleaves = architecture_.interleaves && (name == "attn_q" || name == "attn_k");
      const float shrunk = is("granite") ? 1 / granite_headroom : 1;
      const float factor = name == "attn_output" || name == "ffn_up" ? shrunk : 1;
      const GgufTensor weight{.name = place + name + ".weight",
                              .module = prefix + module,
                              .rows = rows,
                              .cols = linear.in,
                              .is_stored_transposed = config_.stores_transposed,
                              .part = {i % parts * rows / parts, (i % parts + 1) * rows / parts},
                              .interleaved_rows = interleaves ? attention_.head_channels : 0,
                              .factor = factor};
      model_.tensors.push_back(weight);
      if (linear.has_bias) add_bias(place + name, weight, name == "ffn_down" ? shrunk : factor);
    }
  }

  void add_block(const std::string& place, const BlockDescription& block) {
    const std::string prefix = block.name + ".";
    add_norm(place + "attn_norm", prefix, block.attention_norm, config_.channels);
    architecture_.is_stacked ? add_linear(place, std::array{"attn_qkv"}, prefix, block.qkv)
                             : add_linear(place, std::array{"attn_q", "attn_k", "attn_v"}, prefix, block.qkv);
    add_norm(place + "attn_q_norm", prefix, block.query_norm, attention_.head_channels,
             is("gemma3") ? gemma_query_factor() : 1);
    add_norm(place + "attn_k_norm", prefix, block.key_norm, attention_.head_channels);
    add_linear(place, std::array{"attn_output"}, prefix, block.attention_projection);
    add_norm(place + "post_attention_norm", prefix, block.attention_output_norm, config_.channels);
    add_norm(place + "ffn_norm", prefix, block.mlp_norm, config_.channels);
    architecture_.is_stacked ? add_linear(place, std::array{"ffn_up"}, prefix, block.fc)
                             : add_linear(place, std::array{"ffn_gate", "ffn_up"}, prefix, block.fc);
    add_linear(place, std::array{"ffn_down"}, prefix, block.mlp_projection);
    add_norm(place + "post_ffw_norm", prefix, block.mlp_output_norm, config_.channels);
  }

  const Config& config_;
  const GgufArchitecture& architecture_ = gguf_architecture_of(config_);
  const AttentionDescription& attention_ = config_.blocks.front().attention;
  GgufModel model_;
};

}  // namespace

GgufModel describe_for_gguf(const Config& config) { return GgufDescriber(config).describe(); }

}  // namespace finetune
