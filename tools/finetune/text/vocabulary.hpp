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
  bool strips_left = false;  // it takes in the white space on that side
  bool strips_right = false;
};

inline constexpr const char* space_mark = "▁";  // SentencePiece's

// Which stretches between added tokens get a space before them, unless they have one.
enum class Prefix { never, first, always };

// How a text is prepared for merging.
struct TextRules {
  bool composes = false;  // to NFC
  bool splits_digits = false;
  WordPattern pattern = WordPattern::gpt2;

  // In place of the above: see byte_fallback.hpp.
  bool falls_back_to_bytes = false;
  bool prepends_mark = false;  // these two are the normalizer's, so added tokens may see them
  bool marks_spaces = false;
  Prefix prefix = Prefix::never;
  bool splits_at_spaces = false;

  bool normalises() const { return composes || prepends_mark || marks_spaces; }
  std::string normalised(std::string_view text) const;
  bool adds_space() const { return prepends_mark || prefix != Prefix::never; }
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

  TextRules rules;
  std::unordered_map<std::string, Token> long_characters;  // of several bytes, where it merges characters
  std::unordered_map<std::string, Token> whole_words;      // with ignore_merges: by their bytes
};

Vocabulary read_vocabulary(const std::filesystem::path& model_folder);

}  // namespace finetune
