#include "text/vocabulary.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>

#include "support/parse_json.hpp"
#include "text/byte_alphabet.hpp"
#include "text/special_tokens.hpp"
#include "text/text_file.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using json = xdna_gemm::InputJson;

constexpr std::uint64_t max_tokenizer_file_bytes = std::uint64_t{64} << 20;  // Llama 3's has 17 MB
constexpr Token max_vocabulary_tokens = 1 << 20;
constexpr std::size_t max_id_digits = 20;  // a longer key is too large a number anyway, or else none

// Null where the key is absent.
const json& field(const json& object, const char* key) {
  static const json null;
  return object.contains(key) ? object[key] : null;
}

bool is_set(const json& option) {
  if (option.is_string()) return !option.get_ref<const std::string&>().empty();
  return !option.is_null() && option != false && option != 0;
}

std::string describe(const json& value) {
  const json& name = value.contains("type") ? value["type"] : value;
  return name.is_structured() ? fmt::format("an {}", name.type_name()) : name.dump();
}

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
           "{} has no tokenizer: expected tokenizer.json, or vocab.json with merges.txt. Copy them from the "
           "model that this one was trained from",
           folder_.string());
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
    file_ = folder_ / name;
    return xdna_gemm::read_json_object(file_, max_tokenizer_file_bytes);
  }

  [[noreturn]] void malformed(std::string_view cause) const { xdna_gemm::fail_damaged(file_, cause); }

  [[noreturn]] void refuse(std::string_view part, const json& value) const {
    fail(ErrorCode::unsupported,
         "{}: {} is {}, but only the byte-level BPE of GPT-2, Llama 3, Qwen, SmolLM and Tekken is supported",
         file_.string(), part, describe(value));
  }

  void refuse_options(const json& object, std::initializer_list<const char*> options) const {
    for (const char* option : options) {
      if (is_set(field(object, option))) refuse(option, object[option]);
    }
  }

  void read_tokenizer_json() {
    const json root = open_json("tokenizer.json");
    const json& model = root.at("model");
    if (model.contains("type") && model["type"] != "BPE") refuse("the model", model);  // old files name none
    read_splitter(field(root, "pre_tokenizer"));
    vocabulary_.normalises = field(field(root, "normalizer"), "type") == "NFC";
    if (!vocabulary_.normalises) refuse_options(root, {"normalizer"});
    refuse_options(model, {"dropout", "continuing_subword_prefix", "end_of_word_suffix"});

    may_lack_bytes_ = !is_set(field(model, "unk_token")) && !is_set(field(model, "byte_fallback"));
    read_tokens(model.at("vocab"));
    if (is_set(field(model, "ignore_merges"))) {
      for (const auto& [spelling, token] : ids_)
        vocabulary_.whole_words[alphabet_.bytes_of(spelling)] = token;
    }
    if (vocabulary_.pattern != WordPattern::gpt2) read_begin_token(field(root, "post_processor"));
    for (const json& merge : model.at("merges")) {
      if (merge.is_string()) {
        add_merge(merge.get<std::string>());
      } else {
        add_merge(merge.at(0).get<std::string>(), merge.at(1).get<std::string>());
      }
    }
    for (const json& token : field(root, "added_tokens")) add_token(token, token.at("id"));
  }

  // ByteLevel with its own pattern, perhaps after Digits; or with none, after a Split.
  void read_splitter(const json& splitter) {
    const json steps =
        field(splitter, "type") == "Sequence" ? splitter.at("pretokenizers") : json::array({splitter});
    if (!steps.is_array() || steps.empty() || steps.size() > 2) refuse("pre_tokenizer", splitter);
    const json& first = steps.front();
    const json& last = steps.back();
    if (field(last, "type") != "ByteLevel") refuse("pre_tokenizer", last);
    refuse_options(last, {"add_prefix_space"});
    const bool has_split = field(first, "type") == "Split";
    if ((field(last, "use_regex") == false) != has_split) refuse("use_regex", has_split);
    if (has_split) {
      const json& expression = field(first.at("pattern"), "Regex");
      const auto pattern = find_word_pattern(expression.is_string() ? expression.get<std::string>() : "");
      if (!pattern) refuse("the pre_tokenizer's pattern", expression);
      if (field(first, "behavior") != "Isolated") refuse("behavior", field(first, "behavior"));
      refuse_options(first, {"invert"});
      vocabulary_.pattern = *pattern;
    } else if (steps.size() == 2) {
      if (field(first, "type") != "Digits" || field(first, "individual_digits") != true)
        refuse("pre_tokenizer", first);
      vocabulary_.splits_digits = true;
    }
  }

  void read_begin_token(const json& processor) {
    for (const json& inner : field(processor, "processors")) read_begin_token(inner);
    const json& pieces = field(processor, "single");
    if (pieces.empty() || !pieces.at(0).contains("SpecialToken")) return;
    const auto name = pieces[0]["SpecialToken"].at("id").get<std::string>();
    vocabulary_.begin_of_text = define(processor.at("special_tokens").at(name).at("ids").at(0), name);
  }

  void read_vocab_and_merges() {
    read_tokens(open_json("vocab.json"));
    file_ = folder_ / "merges.txt";
    const xdna_gemm::InputFile merges(file_);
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
    json settings = has("tokenizer_config.json") ? open_json("tokenizer_config.json") : json::object();
    refuse_options(settings, {"add_prefix_space"});
    if (!has("tokenizer.json") && tokenizer_class(settings).starts_with("Qwen2")) {
      vocabulary_.pattern = WordPattern::qwen2;
      vocabulary_.normalises = true;
    }
    vocabulary_.splits_special = is_set(field(settings, "split_special_tokens"));
    const bool lists_added = settings.contains("added_tokens_decoder");
    for (const auto& [id, token] : field(settings, "added_tokens_decoder").items())
      add_token(token, json::parse(id.substr(0, max_id_digits)));
    if (!lists_added && has("special_tokens_map.json")) settings.update(open_json("special_tokens_map.json"));
    const SpecialTokens special = list_special_tokens(settings);
    if (!lists_added && has("added_tokens.json")) read_added_tokens_json(special);
    check_numbered_in_order();
    check_has(special.end_of_text);
    add_special_tokens(special);
    vocabulary_.end_of_text = added_.at(special.end_of_text).token;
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
           "Load it "
           "there and save it again",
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
        refuse(fmt::format("the token for byte {:#04x}", byte), nullptr);
      vocabulary_.token_of_byte[byte] = found == ids_.end() ? no_token : found->second;
    }
  }

  Token define(const json& id, std::string bytes) {
    if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= max_vocabulary_tokens) {
      malformed(
          fmt::format("a token's number is {}, expected 0 to {}", describe(id), max_vocabulary_tokens - 1));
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
    refuse_options(token, {"lstrip", "rstrip", "single_word"});
    const bool special = token.value("special", false);
    added_[text] = {text, define(id, text), token.value("normalized", !special), special};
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
  fs::path file_;  // the one that errors name
  bool may_lack_bytes_ = true;
  ByteAlphabet alphabet_;
  std::unordered_map<std::string, Token> ids_;
  std::map<std::string, AddedToken> added_;
  Vocabulary vocabulary_;
};

}  // namespace

Vocabulary read_vocabulary(const fs::path& model_folder) { return VocabularyReader(model_folder).read(); }

}  // namespace finetune
