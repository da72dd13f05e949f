// What an architecture's file, in architectures/, is made from. Each turns a config into a description, as
// the class of that name does in Transformers.
#pragma once

#include <functional>
#include <string_view>

#include "support/config_file.hpp"
#include "xdna_gemm/model.hpp"

namespace xdna_gemm::model {

// Far past any model that fits a laptop, and low enough that no count of parameters overflows.
inline constexpr Index max_width = 1 << 22;
inline constexpr Index max_positions = 1 << 24;  // f32 holds each exactly

ModelDescription gemma3(const ConfigFile& file);
ModelDescription gpt2(const ConfigFile& file);
ModelDescription granite(const ConfigFile& file);
ModelDescription granite4(const ConfigFile& file);
ModelDescription llama(const ConfigFile& file);
ModelDescription mistral(const ConfigFile& file);
ModelDescription phi3(const ConfigFile& file);
ModelDescription qwen2(const ConfigFile& file);
ModelDescription qwen3(const ConfigFile& file);
ModelDescription smollm3(const ConfigFile& file);

// What a type has if its config does not say.
struct Defaults {
  Index positions = 2048;
  Index key_heads = 0;      // 0 is one for each head
  Index head_channels = 0;  // 0 shares out the channels
  double norm_epsilon = 1e-6;
  bool ties_head = false;
  MlpKind mlp = MlpKind::gated_silu;
  const char* mlp_width_key = "intermediate_size";
};

// Llama's layers, with no biases and no window. Each uses the first rotary, which the caller adds.
ModelDescription llama_like(const ConfigFile& file, const Defaults& defaults);

// For Llama's layers, if `attention_bias` or `mlp_bias` says so.
void add_attention_biases(const ConfigFile& file, ModelDescription& model);
void add_mlp_biases(const ConfigFile& file, ModelDescription& model);

// Gives `sliding_window` to the layers that `layer_types` names, or else to those that `slides` picks. A
// window that is absent is `default_window`, and one that is null is none.
void add_windows(const ConfigFile& file, Index default_window, const std::function<bool(Index layer)>& slides,
                 ModelDescription& model);

// `rope_scaling` or else `rope_parameters`, completed from the config's top level.
ConfigFile rope_parameters(const ConfigFile& file, double default_theta = 10000);

// `channels` is how many of a head's channels turn; by default all.
RotaryDescription read_rotary(const ConfigFile& rope, const ModelDescription& model, Index channels = 0);

inline void check_figure(std::string_view name, Index value, Index most = max_dimension) {
  if (value < 1 || value > most)
    fail(ErrorCode::invalid_argument, "a model's {} cannot be {}: use 1 to {}", name, value, most);
}

}  // namespace xdna_gemm::model
