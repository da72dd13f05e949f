#include "text/tokenizer.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "support/utf8.hpp"
#include "text/added_tokens.hpp"
#include "text/byte_fallback.hpp"
#include "text/merger.hpp"
#include "text/unicode.hpp"

namespace finetune {
namespace {

// How many bytes at the end begin a character without finishing it.
std::size_t unfinished_bytes(std::string_view bytes) {
  for (std::size_t count = 1; count <= std::min<std::size_t>(3, bytes.size()); ++count) {
    // A character's first byte has as many leading ones as it has bytes, and the others have one.
    const std::size_t ones = std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - count]));
    if (ones != 1) return ones > count ? count : 0;
  }
  return 0;
}

// Its bytes, but for the longer characters that have tokens.
void add_symbols(std::string_view word, const Vocabulary& vocabulary, Merger& merger) {
  const auto& characters = vocabulary.long_characters;
  while (!word.empty()) {
    const std::size_t size = std::countl_one(static_cast<unsigned char>(word[0]));
    const auto found = size > 1 && !characters.empty() ? characters.find(std::string(word.substr(0, size)))
                                                       : characters.end();
    const bool is_whole = found != characters.end();
    merger.add(is_whole ? found->second : vocabulary.token_of_byte[static_cast<unsigned char>(word[0])]);
    word.remove_prefix(is_whole ? size : 1);
  }
}

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(const std::filesystem::path& model_folder) : vocabulary(read_vocabulary(model_folder)) {
    for (const AddedToken& added : vocabulary.added) added_by_token[added.token] = &added;
    if (vocabulary.rules.falls_back_to_bytes) joints.emplace(vocabulary);
  }

  // Of a stretch between added tokens.
  void for_each_word(std::string_view text, bool is_first,
                     const std::function<void(std::string_view)>& visit) const {
    const TextRules& rules = vocabulary.rules;
    if (joints) {
      std::string spaced = replace_all(text, space_mark, " ");
      const bool has_prefix = rules.prefix == Prefix::always || (rules.prefix == Prefix::first && is_first);
      if (has_prefix && !spaced.starts_with(' ')) spaced.insert(0, " ");
      return joints->for_each_word(spaced, visit);
    }
    const auto split = [&](std::string_view part) { finetune::for_each_word(part, rules.pattern, visit); };
    rules.splits_digits ? split_at_digits(text, split) : split(text);
  }

  Vocabulary vocabulary;
  MergeTable merges{vocabulary.merges};
  AddedTokenFinder first_added{vocabulary, false};
  AddedTokenFinder second_added{vocabulary, true};
  std::unordered_map<Token, const AddedToken*> added_by_token;
  std::optional<JointFinder> joints;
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
  Merger merger(tables_->merges);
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
      add_symbols(word, vocabulary, merger);
      merger.finish(tokens);
    }
    if (progress) progress(done_bytes += word.size());
  };
  const std::size_t start = tokens.size();
  const Visit encode_plain = [&](std::string_view plain) {
    const std::string whole = breaker.empty() ? "" : replace_all(plain, breaker, "");
    tables_->for_each_word(breaker.empty() ? plain : whole, tokens.size() == start, encode_word);
  };
  const TextRules& rules = vocabulary.rules;
  tables_->first_added.split(text, tokens, [&](std::string_view rest) {
    done_bytes = rest.data() - text.data();
    const std::string normal = rules.normalises() ? rules.normalised(rest) : "";
    tables_->second_added.split(rules.normalises() ? normal : rest, tokens, encode_plain);
  });
}

bool Tokenizer::may_cut_between_words() const {
  const auto spans_a_break = [](const AddedToken& token) {
    return token.strips_right || std::ranges::adjacent_find(token.text, is_word_break) != token.text.end();
  };
  return !tables_->joints && std::ranges::none_of(tables_->vocabulary.added, spans_a_break);
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool continues) const {
  std::string text;
  for (const Token token : tokens) text += bytes(token);
  if (!continues && adds_space() && text.starts_with(' ')) text.erase(0, 1);
  return xdna_gemm::replace_invalid_utf8(text);
}

bool Tokenizer::adds_space() const { return tables_->vocabulary.rules.adds_space(); }

std::string_view Tokenizer::bytes(Token token) const {
  if (token < 0 || token >= size()) return {};
  return tables_->vocabulary.bytes_of_token[token];
}

std::vector<AddedToken> Tokenizer::added_tokens() const {
  std::vector<AddedToken> tokens = tables_->vocabulary.added;
  if (tables_->vocabulary.splits_special) std::erase_if(tokens, std::mem_fn(&AddedToken::special));
  return tokens;
}

const AddedToken* Tokenizer::find_added(Token token) const {
  const auto found = tables_->added_by_token.find(token);
  return found != tables_->added_by_token.end() ? found->second : nullptr;
}

bool Tokenizer::is_special(Token token) const {
  return find_added(token) != nullptr && find_added(token)->special;
}

Token Tokenizer::end_of_text() const { return tables_->vocabulary.end_of_text; }

std::optional<Token> Tokenizer::begin_of_text() const { return tables_->vocabulary.begin_of_text; }

Index Tokenizer::size() const { return std::ssize(tables_->vocabulary.bytes_of_token); }

std::string DecodeStream::next(Token token) {
  pending_ += tokenizer_.bytes(token);
  if (!pending_.empty() && std::exchange(drops_space_, false) && pending_[0] == ' ') pending_.erase(0, 1);
  const std::size_t ready = pending_.size() - unfinished_bytes(pending_);
  std::string text = xdna_gemm::replace_invalid_utf8(std::string_view(pending_).substr(0, ready));
  pending_.erase(0, ready);
  return text;
}

std::string DecodeStream::finish() { return xdna_gemm::replace_invalid_utf8(std::exchange(pending_, {})); }

std::vector<std::filesystem::path> tokenizer_files(const std::filesystem::path& model_folder) {
  std::vector<std::filesystem::path> files;
  for (const char* name :
       {"tokenizer.json", "tokenizer.model", "tokenizer_config.json", "vocab.json", "merges.txt",
        "added_tokens.json", "special_tokens_map.json", "chat_template.jinja"}) {
    if (std::filesystem::is_regular_file(model_folder / name)) files.push_back(model_folder / name);
  }
  return files;
}

}  // namespace finetune
