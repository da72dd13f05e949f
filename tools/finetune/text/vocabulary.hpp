// A tokenizer's files, checked and reduced to bytes and token numbers.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "common.hpp"

namespace gpt2 {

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

struct Vocabulary {
  std::vector<std::string> bytes_of_token;
  std::array<Token, 256> token_of_byte{};
  std::vector<Merge> merges;  // the earlier is applied first
  std::vector<AddedToken> added;
  bool splits_special = false;  // a special token that is spelled out stays ordinary text
  Token end_of_text = 0;
};

Vocabulary read_vocabulary(const std::filesystem::path& model_folder);

}  // namespace gpt2
