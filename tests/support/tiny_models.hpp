// The config of a small model of each architecture, with its oddest settings.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "xdna_gemm/model.hpp"

namespace xdna_gemm::test {

// No size is a multiple of a vector. Of two equal keys, the later wins.
inline std::string tiny_config(std::string_view type, std::string_view overrides = R"("use_cache": true)") {
  return fmt::format(
      R"({{"model_type": "{}", "num_hidden_layers": 2, "num_attention_heads": {}, "hidden_size": 18,
      "num_key_value_heads": 2, "head_dim": 6, "intermediate_size": 22, "n_inner": 22, "vocab_size": 37,
      "max_position_embeddings": 101, {}}})",
      type, type == "gpt2" ? 3 : 4, overrides);
}

inline ModelDescription tiny_model(std::string_view type,
                                   std::string_view overrides = R"("use_cache": true)") {
  return parse_model_config(tiny_config(type, overrides));
}

inline std::vector<std::string> tiny_configs() {
  return {
      tiny_config("gpt2"),
      tiny_config("llama", R"("mlp_bias": true, "rope_scaling": {"rope_type": "yarn", "factor": 4})"),
      tiny_config("mistral", R"("sliding_window": 9)"),
      tiny_config("qwen2", R"("tie_word_embeddings": true)"),
      tiny_config("qwen3", R"("attention_bias": true)"),
      tiny_config("gemma3_text", R"("sliding_window": 5, "sliding_window_pattern": 2)"),
      tiny_config("granite", R"("residual_multiplier": 0.3, "logits_scaling": 3, "embedding_multiplier": 2)"),
      tiny_config("granitemoehybrid", R"("num_local_experts": 0, "shared_intermediate_size": 14,
          "layer_types": ["attention", "attention"])"),
      tiny_config("smollm3", R"("no_rope_layers": [1, 0])"),
      tiny_config("phi3", R"("partial_rotary_factor": 0.7, "original_max_position_embeddings": 8,
          "rope_scaling": {"type": "longrope", "short_factor": [1, 2], "long_factor": [3, 5]})"),
  };
}

}  // namespace xdna_gemm::test
