// BPE, on bytes or falling back to them. A model that is tuned on other tokens than Transformers will give it
// is tuned for nothing, so a tokenizer that this code cannot match token for token is refused.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common.hpp"
#include "text/vocabulary.hpp"

namespace finetune {

// A word is a run of letters, of digits, of white space or of other signs. Merging one takes some 40 times
// its size.
inline constexpr std::size_t max_word_bytes = std::size_t{16} << 20;

// Immutable: cheap to copy, and safe to share between threads.
class Tokenizer {
 public:
  // Reads tokenizer.json, or else vocab.json with merges.txt.
  explicit Tokenizer(const std::filesystem::path& model_folder);

  // Throws unless the text is UTF-8. An added token that is spelled out, such as <|endoftext|>, becomes that
  // token, unless a `breaker` stands inside it. Every breaker is dropped.
  std::vector<Token> encode(std::string_view text, std::string_view breaker = {}) const;

  // The same, for long texts: adds to `tokens`, and tells `progress` how far it is after each word.
  using Progress = std::function<void(std::size_t done_bytes)>;
  void append_encoded(std::string_view text, std::vector<Token>& tokens, const Progress& progress = nullptr,
                      std::string_view breaker = {}) const;

  // Whether a text may be encoded in parts, cut at word breaks. An added token or a merge may span one.
  bool may_cut_between_words() const;

  // Always valid UTF-8: U+FFFD stands for bytes that form no character. The space that some tokenizers put
  // before a text is taken off again, unless the tokens continue one.
  std::string decode(std::span<const Token> tokens, bool continues = false) const;
  bool adds_space() const;

  // May begin or end inside a character. Empty past size(), since some models pad their vocabulary.
  std::string_view bytes(Token token) const;

  // Those that encode() finds by their spelling.
  std::vector<AddedToken> added_tokens() const;
  const AddedToken* find_added(Token token) const;  // null if it is not one
  bool is_special(Token token) const;

  Token end_of_text() const;
  std::optional<Token> begin_of_text() const;  // encode() does not add it
  Index size() const;

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
};

// Decodes tokens as they are generated. Each piece is valid UTF-8, and together they equal
// Tokenizer::decode().
class DecodeStream {
 public:
  explicit DecodeStream(Tokenizer tokenizer, bool continues = false)
      : tokenizer_(std::move(tokenizer)), drops_space_(!continues && tokenizer_.adds_space()) {}

  // Holds back the start of a character until a later token completes it.
  std::string next(Token token);
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool drops_space_;  // until the first byte
  std::string pending_;
};

// The folder's files, with their full paths, that Transformers needs to load the tokenizer from a copy.
std::vector<std::filesystem::path> tokenizer_files(const std::filesystem::path& model_folder);

}  // namespace finetune
