#include "text/tokenizer.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "text/merger.hpp"
#include "text/unicode.hpp"

namespace finetune {
namespace {

// Finds added tokens: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  AddedTokenFinder(const Vocabulary& vocabulary, bool normalized)
      : skips_special_(vocabulary.splits_special) {
    for (const AddedToken& token : vocabulary.added) {
      if (token.normalized == normalized)
        by_first_byte_[static_cast<unsigned char>(token.text[0])].push_back(token);
    }
    for (std::vector<AddedToken>& tokens : by_first_byte_) {
      std::ranges::sort(tokens, std::greater(), [](const AddedToken& token) { return token.text.size(); });
    }
  }

  // Appends the added tokens, and in between hands the rest of the text to `encode_rest`.
  void split(std::string_view text, std::vector<Token>& tokens, const auto& encode_rest) const {
    for (std::size_t at = 0; at < text.size();) {
      const AddedToken* const added = match(text.substr(at));
      if (added == nullptr || (added->special && skips_special_)) {
        at += added == nullptr ? 1 : added->text.size();
        continue;
      }
      encode_rest(text.substr(0, at));
      tokens.push_back(added->token);
      text.remove_prefix(at + added->text.size());
      at = 0;
    }
    encode_rest(text);
  }

 private:
  const AddedToken* match(std::string_view text) const {
    for (const AddedToken& token : by_first_byte_[static_cast<unsigned char>(text[0])]) {
      if (text.starts_with(token.text)) return &token;
    }
    return nullptr;
  }

  bool skips_special_;
  std::array<std::vector<AddedToken>, 256> by_first_byte_;
};

// How many bytes at the end begin a character without finishing it.
std::size_t unfinished_bytes(std::string_view bytes) {
  for (std::size_t count = 1; count <= std::min<std::size_t>(3, bytes.size()); ++count) {
    // A character's first byte has as many leading ones as it has bytes, and the others have one.
    const std::size_t ones = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - count]));
    if (ones != 1) return ones > count ? count : 0;
  }
  return 0;
}

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(const std::filesystem::path& model_folder) : vocabulary(read_vocabulary(model_folder)) {}

  Vocabulary vocabulary;
  MergeTable merges{vocabulary.merges};
  AddedTokenFinder first_added{vocabulary, false};
  AddedTokenFinder second_added{vocabulary, true};
};

Tokenizer::Tokenizer(const std::filesystem::path& model_folder)
    : tables_(std::make_shared<Tables>(model_folder)) {}

std::vector<Token> Tokenizer::encode(std::string_view text, std::string_view breaker) const {
  std::vector<Token> tokens;
  append_encoded(text, tokens, nullptr, breaker);
  return tokens;
}

void Tokenizer::append_encoded(std::string_view text, std::vector<Token>& tokens, const Progress& progress,
                               std::string_view breaker) const {
  if (const auto offset = find_invalid_utf8(text)) {
    fail(ErrorCode::invalid_argument, "the text is not UTF-8 at byte {}", *offset);
  }
  const Vocabulary& vocabulary = tables_->vocabulary;
  Merger merger(vocabulary.token_of_byte, tables_->merges);
  std::size_t done_bytes = 0;
  using Visit = std::function<void(std::string_view)>;
  const Visit encode_word = [&](std::string_view word) {
    if (word.size() > max_word_bytes) {
      fail(ErrorCode::invalid_argument,
           "the text has a word of {} bytes, and the limit is {}. Break it up or remove it", word.size(),
           max_word_bytes);
    }
    const auto& words = vocabulary.whole_words;
    if (const auto whole = words.empty() ? words.end() : words.find(std::string(word));
        whole != words.end()) {
      tokens.push_back(whole->second);
    } else {
      merger.append(word, tokens);
    }
    if (progress) progress(done_bytes += word.size());
  };
  const Visit encode_words = [&](std::string_view plain) {
    for_each_word(plain, vocabulary.pattern, encode_word);
  };
  const auto encode_plain = [&](std::string_view plain) {
    const std::string whole = breaker.empty() ? "" : replace_all(std::string(plain), breaker, "");
    if (!breaker.empty()) plain = whole;
    vocabulary.splits_digits ? split_at_digits(plain, encode_words) : encode_words(plain);
  };
  tables_->first_added.split(text, tokens, [&](std::string_view rest) {
    done_bytes = rest.data() - text.data();
    const std::string normal = vocabulary.normalises ? to_nfc(rest) : "";
    tables_->second_added.split(vocabulary.normalises ? normal : rest, tokens, encode_plain);
  });
}

bool Tokenizer::may_cut_between_words() const {
  return std::ranges::all_of(tables_->vocabulary.added, [](const AddedToken& token) {
    return std::ranges::adjacent_find(token.text, is_word_break) == token.text.end();
  });
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += bytes(token);
  return replace_invalid_utf8(text);
}

std::string_view Tokenizer::bytes(Token token) const {
  if (token < 0 || token >= size()) return {};
  return tables_->vocabulary.bytes_of_token[token];
}

std::vector<AddedToken> Tokenizer::added_tokens() const {
  std::vector<AddedToken> tokens = tables_->vocabulary.added;
  if (tables_->vocabulary.splits_special) std::erase_if(tokens, std::mem_fn(&AddedToken::special));
  return tokens;
}

bool Tokenizer::is_special(Token token) const {
  return std::ranges::any_of(tables_->vocabulary.added,
                             [&](const AddedToken& added) { return added.token == token && added.special; });
}

Token Tokenizer::end_of_text() const { return tables_->vocabulary.end_of_text; }

std::optional<Token> Tokenizer::begin_of_text() const { return tables_->vocabulary.begin_of_text; }

Index Tokenizer::size() const { return std::ssize(tables_->vocabulary.bytes_of_token); }

std::string DecodeStream::next(Token token) {
  pending_ += tokenizer_.bytes(token);
  const std::size_t ready = pending_.size() - unfinished_bytes(pending_);
  std::string text = replace_invalid_utf8(std::string_view(pending_).substr(0, ready));
  pending_.erase(0, ready);
  return text;
}

std::string DecodeStream::finish() { return replace_invalid_utf8(std::exchange(pending_, {})); }

std::vector<std::filesystem::path> tokenizer_files(const std::filesystem::path& model_folder) {
  std::vector<std::filesystem::path> files;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt",
                           "added_tokens.json", "special_tokens_map.json", "chat_template.jinja"}) {
    if (std::filesystem::is_regular_file(model_folder / name)) files.push_back(model_folder / name);
  }
  return files;
}

}  // namespace finetune
