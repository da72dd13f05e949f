// A tokenizer's files, checked and reduced to bytes and token numbers.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "common.hpp"
#include "text/unicode.hpp"

namespace finetune {

struct Merge {
  Token left;
  Token right;
  Token merged;
};

// A token that is found by its spelling, before the text is cut into words.
struct AddedToken {
  std::string text;
  Token token;
  bool normalized;  // Hugging Face looks for these only in what the others leave
  bool special = false;
};

// For a byte that the vocabulary lacks, which Hugging Face drops from the text.
inline constexpr Token no_token = -1;

struct Vocabulary {
  std::vector<std::string> bytes_of_token;
  std::array<Token, 256> token_of_byte{};
  std::vector<Merge> merges;  // the earlier is applied first
  std::vector<AddedToken> added;
  bool splits_special = false;  // a special token that is spelled out stays ordinary text
  Token end_of_text = 0;
  std::optional<Token> begin_of_text;  // if the tokenizer puts one before every text

  bool normalises = false;  // to NFC
  bool splits_digits = false;
  WordPattern pattern = WordPattern::gpt2;
  std::unordered_map<std::string, Token> whole_words;  // with ignore_merges: by their bytes
};

Vocabulary read_vocabulary(const std::filesystem::path& model_folder);

}  // namespace finetune
