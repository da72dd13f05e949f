// A tokenizer in llama.cpp's terms.
#pragma once

#include <span>
#include <string>

#include "support/input_json.hpp"
#include "text/vocabulary.hpp"

namespace finetune {

// How the model's prompts are made. llama.cpp's tokenizer has fewer rules than ours, and these decide whether
// its rules will do.
struct PromptForm {
  std::string sample = "Text";  // a chat as the template renders it, if there is one
  bool is_chat = false;
  std::string begin = {};  // the template's bos_token and eos_token
  std::string end = {};
};

inline constexpr const char* gguf_adds_begin_key = "tokenizer.ggml.add_bos_token";

// Metadata for a model with `size` embeddings. Refuses a tokenizer that llama.cpp would give other tokens.
xdna_gemm::InputJson describe_for_gguf(const Vocabulary& vocabulary, Index size, const PromptForm& prompts,
                                       std::span<const Token> end_tokens);

}  // namespace finetune
