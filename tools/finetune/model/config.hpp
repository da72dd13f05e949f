// What makes one model differ from another. The defaults are GPT-2 124M's.
#pragma once

#include <array>
#include <string_view>

#include "common.hpp"
#include "xdna_gemm/workload.hpp"

namespace finetune {

// All but the first have Llama's block.
enum class Architecture { gpt2, llama, mistral, qwen2, qwen3 };

// As model_type spells them.
inline constexpr std::array<std::string_view, 5> architecture_names{"gpt2", "llama", "mistral", "qwen2",
                                                                    "qwen3"};

// Llama 3's scaling slows by `factor` what turns fewer than `low_turns` times in `original_positions`, and
// leaves alone what turns more than `high_turns` times.
struct RotaryConfig {
  double theta = 10000;
  double factor = 1;
  double low_turns = 1;
  double high_turns = 4;
  double original_positions = 8192;

  friend bool operator==(const RotaryConfig&, const RotaryConfig&) = default;
};

struct Config {
  Index layers = 12;
  Index heads = 12;
  Index channels = 768;
  Index mlp_channels = 3072;
  Index vocabulary = 50257;
  Index positions = 1024;  // the longest context
  float layer_norm_epsilon = 1e-5F;
  Architecture architecture = Architecture::gpt2;
  Index key_heads = heads;  // divides heads
  Index head_channels = channels / heads;
  bool ties_head = true;

  // For Llama's block.
  bool has_qkv_bias = false;
  bool has_projection_bias = false;
  bool has_mlp_bias = false;
  RotaryConfig rotary;

  bool is_gpt2() const { return architecture == Architecture::gpt2; }
  bool normalises_heads() const { return architecture == Architecture::qwen3; }
  std::string_view type() const { return architecture_names[static_cast<std::size_t>(architecture)]; }

  Index query_channels() const { return heads * head_channels; }
  Index key_channels() const { return key_heads * head_channels; }
  Index qkv_channels() const { return query_channels() + 2 * key_channels(); }

  // The logits have this many columns, so that their GEMMs have the sizes that an NPU's plans are made for.
  Index padded_vocabulary() const {
    return is_gpt2() ? xdna_gemm::Gpt2Shape{.vocabulary = vocabulary}.padded_vocabulary() : vocabulary;
  }

  friend bool operator==(const Config&, const Config&) = default;
};

}  // namespace finetune
