#include "text/vocabulary.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>

#include "support/parse_json.hpp"
#include "text/byte_alphabet.hpp"
#include "text/byte_fallback.hpp"
#include "text/special_tokens.hpp"
#include "text/text_file.hpp"
#include "text/text_rules.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using json = xdna_gemm::InputJson;

constexpr std::uint64_t max_tokenizer_file_bytes = std::uint64_t{64} << 20;  // Llama 3's has 17 MB
constexpr Token max_vocabulary_tokens = 1 << 20;
constexpr std::size_t max_id_digits = 20;  // a longer key is too large a number anyway, or else none

class VocabularyReader {
 public:
  explicit VocabularyReader(fs::path folder) : folder_(std::move(folder)) {}

  Vocabulary read() && try {
    if (has("tokenizer.json")) {
      read_tokenizer_json();
    } else if (has("vocab.json") && has("merges.txt")) {
      read_vocab_and_merges();
    } else {
      fail(ErrorCode::bad_file,
           "{} has no tokenizer: expected tokenizer.json, or vocab.json with merges.txt. {}",
           folder_.string(),
           has("tokenizer.model") ? "Load its tokenizer.model in Transformers and save it again"
                                  : "Copy them from the model that this one was trained from");
    }
    read_settings();
    for (auto& [text, token] : added_) vocabulary_.added.push_back(std::move(token));
    return std::move(vocabulary_);
  } catch (const json::exception& error) {
    malformed(error.what());
  }

 private:
  bool has(const char* name) const {
    std::error_code ignored;
    return fs::exists(folder_ / name, ignored);
  }

  json open_json(const char* name) {
    file_ = {folder_ / name};
    return xdna_gemm::read_json_object(file_.path, max_tokenizer_file_bytes);
  }

  [[noreturn]] void malformed(std::string_view cause) const { xdna_gemm::fail_damaged(file_.path, cause); }

  void read_tokenizer_json() {
    const json root = open_json("tokenizer.json");
    const json& model = root.at("model");
    if (model.contains("type") && model["type"] != "BPE")
      file_.refuse("the model", model);  // old files name none
    rules_ = read_text_rules(root, file_);
    file_.refuse_options(model, {"dropout", "continuing_subword_prefix", "end_of_word_suffix"});

    may_lack_bytes_ = !is_set(field(model, "unk_token")) && !is_set(field(model, "byte_fallback"));
    rules_.falls_back_to_bytes ? read_pieces(model.at("vocab")) : read_tokens(model.at("vocab"));
    if (is_set(field(model, "ignore_merges"))) {
      for (const auto& [spelling, token] : ids_)
        vocabulary_.whole_words[alphabet_.bytes_of(spelling)] = token;
    }
    read_begin_token(field(root, "post_processor"));
    for (const json& merge : model.at("merges")) {
      if (merge.is_string()) {
        add_merge(merge.get<std::string>());
      } else {
        add_merge(merge.at(0).get<std::string>(), merge.at(1).get<std::string>());
      }
    }
    for (const json& token : field(root, "added_tokens")) add_token(token, token.at("id"));
  }

  void read_begin_token(const json& processor) {
    for (const json& inner : field(processor, "processors")) read_begin_token(inner);
    const auto begin_with = [&](const json& id, const json& name) {
      if (vocabulary_.begin_of_text) file_.refuse("a second begin token", name);
      vocabulary_.begin_of_text = define(id, bytes_of_added(name.get<std::string>()));
    };
    if (const json& first = field(processor, "cls"); !first.is_null()) begin_with(first.at(1), first.at(0));
    for (const json& piece : field(processor, "single")) {
      if (!piece.contains("SpecialToken")) break;
      const json& name = piece["SpecialToken"].at("id");
      for (const json& id : processor.at("special_tokens").at(name.get<std::string>()).at("ids"))
        begin_with(id, name);
    }
  }

  void read_vocab_and_merges() {
    read_tokens(open_json("vocab.json"));
    file_ = {folder_ / "merges.txt"};
    const xdna_gemm::InputFile merges(file_.path);
    if (merges.size_bytes() == 0 || merges.size_bytes() > max_tokenizer_file_bytes) {
      malformed(
          fmt::format("found {} bytes, expected 1 to {}", merges.size_bytes(), max_tokenizer_file_bytes));
    }
    for_each_piece(merges, {"\n"}, [&](const TextPiece& line) {
      const std::string pair(line.text.substr(0, line.text.find_last_not_of(" \n") + 1));
      if (!pair.empty() && !pair.starts_with("#version")) add_merge(pair);
    });
  }

  // As in Transformers, a config that lists the added tokens hides the two older files.
  void read_settings() {
    const json model_config =
        rules_.falls_back_to_bytes && has("config.json") ? open_json("config.json") : json();
    json settings = has("tokenizer_config.json") ? open_json("tokenizer_config.json") : json::object();
    if (rules_.falls_back_to_bytes)
      rules_ = as_class_has_them(rules_, settings, model_config);
    else
      file_.refuse_options(settings, {"add_prefix_space"});
    if (!has("tokenizer.json") && tokenizer_class(settings).starts_with("Qwen2"))
      rules_ = {.composes = true, .pattern = WordPattern::qwen2};
    vocabulary_.splits_special = is_set(field(settings, "split_special_tokens"));
    const bool lists_added = settings.contains("added_tokens_decoder");
    for (const auto& [id, token] : field(settings, "added_tokens_decoder").items())
      add_token(token, json::parse(std::string_view(id).substr(0, max_id_digits)));
    if (!lists_added && has("special_tokens_map.json")) settings.update(open_json("special_tokens_map.json"));
    const SpecialTokens special = list_special_tokens(settings);
    if (!lists_added && has("added_tokens.json")) read_added_tokens_json(special);
    check_numbered_in_order();
    check_has(special.end_of_text);
    add_special_tokens(special);
    vocabulary_.end_of_text = added_.at(special.end_of_text).token;
    const auto begin = std::ranges::find(special.tokens, "bos_token", &SpecialToken::key);
    if (!has("tokenizer.json") && is_set(field(settings, "add_bos_token")) && begin != special.tokens.end())
      vocabulary_.begin_of_text = added_.at(begin->text).token;
  }

  void read_added_tokens_json(const SpecialTokens& special) {
    const json tokens = open_json("added_tokens.json");
    for (const auto& [text, id] : tokens.items()) {
      const bool is_special = std::ranges::count(special.tokens, text, &SpecialToken::text) > 0;
      if (!added_.contains(text)) add_token({{"content", text}, {"special", is_special}}, id);
    }
  }

  // Transformers ignores the numbers that the files give, and counts on from the vocabulary.
  void check_numbered_in_order() const {
    const std::vector<std::string>& table = vocabulary_.bytes_of_token;
    for (const auto& [text, token] : added_) {
      const auto known = ids_.find(text);
      if (known != ids_.end() ? known->second == token.token
                              : token.token > 0 && !table[token.token - 1].empty())
        continue;
      fail(ErrorCode::unsupported,
           "the tokenizer in {} gives its added token {:.80} the number {}, which Transformers would change. "
           "Load it there and save it again",
           folder_.string(), text, token.token);
    }
  }

  void add_special_tokens(const SpecialTokens& special) {
    for (const SpecialToken& token : special.tokens) {
      if (const auto added = added_.find(token.text); added != added_.end()) {
        added->second.special |= token.has_role;
      } else if (const auto known = ids_.find(token.text); known != ids_.end()) {
        add_token(token.fields, static_cast<std::uint64_t>(known->second));
      } else if (token.has_known_place) {
        add_token(token.fields, vocabulary_.bytes_of_token.size());
      } else {
        fail(ErrorCode::unsupported,
             "the tokenizer in {} gives no number to its {}, {:.80}. Load it in Transformers and save it "
             "again",
             folder_.string(), token.key, token.text);
      }
    }
  }

  // Transformers would add it, but the model would have no embedding for it.
  void check_has(const std::string& end_of_text) const {
    if (!added_.contains(end_of_text) && !ids_.contains(end_of_text)) {
      fail(ErrorCode::unsupported,
           "the tokenizer in {} lacks the end-of-text token {}. Name its own as eos_token in "
           "tokenizer_config.json",
           folder_.string(), end_of_text);
    }
  }

  void read_tokens(const json& ids) {
    for (const auto& [spelling, id] : ids.items()) ids_[spelling] = define(id, alphabet_.bytes_of(spelling));
    for (int byte = 0; byte < 256; ++byte) {
      const auto found = ids_.find(alphabet_.spelling_of(byte));
      // SmolLM's lacks some control characters, and bytes that UTF-8 hardly uses.
      const bool is_rare =
          (byte < ' ' && byte != '\t' && byte != '\n') || byte == 0xC0 || byte == 0xC1 || byte > 0xF0;
      if (found == ids_.end() && !(is_rare && may_lack_bytes_))
        file_.refuse(fmt::format("the token for byte {:#04x}", byte), nullptr);
      vocabulary_.token_of_byte[byte] = found == ids_.end() ? no_token : found->second;
    }
  }

  // A character of one byte comes before that byte's own token, which Gemma lacks for a tab.
  void read_pieces(const json& ids) {
    for (const auto& [spelling, id] : ids.items()) {
      const Token token = ids_[spelling] = define(id, bytes_of_piece(spelling));
      if (spelling.size() > 1 && std::all_of(spelling.begin() + 1, spelling.end(), continues_character))
        vocabulary_.long_characters[spelling] = token;
    }
    for (int byte = 0; byte < 256; ++byte) {
      auto found = ids_.find(byte == ' ' ? space_mark : std::string(1, static_cast<char>(byte)));
      if (found == ids_.end() && byte != ' ') found = ids_.find(byte_piece(byte));
      if (found == ids_.end()) file_.refuse(fmt::format("the token for byte {:#04x}", byte), nullptr);
      vocabulary_.token_of_byte[byte] = found->second;
    }
  }

  std::string bytes_of_added(const std::string& text) const {
    return rules_.falls_back_to_bytes ? bytes_of_piece(text) : text;
  }

  Token define(const json& id, std::string bytes) {
    if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= max_vocabulary_tokens) {
      malformed(
          fmt::format("a token's number is {:.40}, expected 0 to {}", id.dump(), max_vocabulary_tokens - 1));
    }
    const auto token = id.get<Token>();
    std::vector<std::string>& table = vocabulary_.bytes_of_token;
    table.resize(std::max<std::size_t>(table.size(), token + 1));
    if (!table[token].empty() && table[token] != bytes && table[token] != alphabet_.bytes_of(bytes)) {
      malformed(fmt::format("two tokens have the number {}", token));
    }
    table[token] = std::move(bytes);
    return token;
  }

  void add_token(const json& token, const json& id) {
    const auto text = token.at("content").get<std::string>();
    if (text.empty()) malformed("an added token is empty");
    file_.refuse_options(token, {"single_word"});
    const bool special = token.value("special", false);
    added_[text] = {text,    define(id, bytes_of_added(text)), token.value("normalized", !special),
                    special, is_set(field(token, "lstrip")),   is_set(field(token, "rstrip"))};
  }

  void add_merge(const std::string& pair) {
    const std::size_t space = pair.find(' ');
    add_merge(pair.substr(0, space), space == std::string::npos ? "" : pair.substr(space + 1));
  }

  void add_merge(const std::string& left, const std::string& right) {
    const auto id = [&](const std::string& spelling) {
      const auto found = ids_.find(spelling);
      if (found != ids_.end()) return found->second;
      malformed(fmt::format("merge {} needs the token \"{}\", which is not in the vocabulary",
                            vocabulary_.merges.size() + 1, spelling.substr(0, 80)));
    };
    vocabulary_.merges.push_back({id(left), id(right), id(left + right)});
  }

  fs::path folder_;
  TokenizerFile file_;
  bool may_lack_bytes_ = true;
  ByteAlphabet alphabet_;
  std::unordered_map<std::string, Token> ids_;
  std::map<std::string, AddedToken> added_;
  Vocabulary vocabulary_;
  TextRules& rules_ = vocabulary_.rules;
};

}  // namespace

std::string TextRules::normalised(std::string_view text) const {
  if (composes) return to_nfc(text);
  return (prepends_mark ? space_mark : "") +
         (marks_spaces ? replace_all(text, " ", space_mark) : std::string(text));
}

Vocabulary read_vocabulary(const fs::path& model_folder) { return VocabularyReader(model_folder).read(); }

}  // namespace finetune
