// What a tokenizer's files say of how a text is prepared for merging: its normalizer and its pre-tokenizer.
#pragma once

#include <filesystem>

#include "support/input_json.hpp"
#include "text/vocabulary.hpp"

namespace finetune {

// Null where the key is absent.
const xdna_gemm::InputJson& field(const xdna_gemm::InputJson& object, const char* key);

bool is_set(const xdna_gemm::InputJson& option);

// The file that errors name.
struct TokenizerFile {
  std::filesystem::path path;

  [[noreturn]] void refuse(std::string_view part, const xdna_gemm::InputJson& value) const;
  void refuse_options(const xdna_gemm::InputJson& object, std::initializer_list<const char*> options) const;
};

// `root` is all of tokenizer.json.
TextRules read_text_rules(const xdna_gemm::InputJson& root, const TokenizerFile& file);

// Transformers builds some classes of tokenizer by rules of its own, whatever their tokenizer.json says.
TextRules as_class_has_them(const TextRules& rules, const xdna_gemm::InputJson& settings,
                            const xdna_gemm::InputJson& model_config);

}  // namespace finetune
