#include "gguf/tokens.hpp"

#include <algorithm>
#include <set>

#include "text/added_tokens.hpp"
#include "text/byte_alphabet.hpp"
#include "text/byte_fallback.hpp"

namespace finetune {
namespace {

enum class GgufTokenType { normal = 1, control = 3, user_defined = 4, unused = 5, byte = 6 };

// llama.cpp knows ways to cut a text into words only by their names.
struct PreTokenizer {
  const char* name;
  WordPattern pattern;
  bool splits_digits = false;
  bool ignores_merges = false;
};

constexpr PreTokenizer pre_tokenizers[] = {
    {.name = "gpt-2", .pattern = WordPattern::gpt2},
    {.name = "smollm", .pattern = WordPattern::gpt2, .splits_digits = true},
    {.name = "dbrx", .pattern = WordPattern::llama3},
    {.name = "llama-bpe", .pattern = WordPattern::llama3, .ignores_merges = true},
    {.name = "qwen2", .pattern = WordPattern::qwen2},
    {.name = "tekken", .pattern = WordPattern::tekken, .ignores_merges = true},
    {.name = "gpt-4o", .pattern = WordPattern::o200k},
};

// llama.cpp has no list of end tokens, but stops at each of these.
constexpr std::array end_token_roles{"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"};

[[noreturn]] void refuse_tokenizer(std::string_view cause,
                                   std::string_view fix = "use merge, and run the result in Transformers") {
  fail(ErrorCode::unsupported, "llama.cpp cannot follow this model's tokenizer, since {}: {}", cause, fix);
}

class TokenDescriber {
 public:
  TokenDescriber(const Vocabulary& vocabulary, Index size, const PromptForm& prompts)
      : vocabulary_(vocabulary), prompts_(prompts), spellings_(size), types_(size, GgufTokenType::normal) {}

  xdna_gemm::InputJson describe(std::span<const Token> end_tokens) && {
    if (vocabulary_.splits_special) refuse_tokenizer("it sets split_special_tokens");
    spell_tokens();
    vocabulary_.rules.falls_back_to_bytes ? add_scores() : add_merges();
    add_spacing();
    add_roles(end_tokens);
    set("tokens", spellings_);
    set("token_type", types_);
    return std::move(metadata_);
  }

 private:
  void set(const std::string& key, xdna_gemm::InputJson value) {
    metadata_["tokenizer.ggml." + key] = std::move(value);
  }

  Token size() const { return static_cast<Token>(spellings_.size()); }

  std::string spelling_of(Token token) const {
    const std::string& bytes = vocabulary_.bytes_of_token[token];
    if (vocabulary_.rules.falls_back_to_bytes) return replace_all(bytes, " ", space_mark);
    std::string spelling;
    for (const unsigned char byte : bytes) spelling += alphabet_.spelling_of(byte);
    return spelling;
  }

  void spell_tokens() {
    const std::vector<std::string>& bytes = vocabulary_.bytes_of_token;
    for (Token token = 0; token < size(); ++token) {
      const bool is_used = token < std::ssize(bytes) && !bytes[token].empty();
      spellings_[token] = is_used ? spelling_of(token) : fmt::format("[PAD{}]", token);
      if (!is_used) types_[token] = GgufTokenType::unused;
    }
    for (const AddedToken& added : vocabulary_.added) {
      // Gemma's runs of space marks come from merges, and llama.cpp prints only a normal token's as spaces.
      const bool is_spaces = !added.special && bytes[added.token] != added.text;
      if (added.token >= size() || is_spaces) continue;
      spellings_[added.token] = added.text;
      types_[added.token] = added.special ? GgufTokenType::control : GgufTokenType::user_defined;
    }
    if (vocabulary_.rules.falls_back_to_bytes) spell_bytes();
    for (Token token = 0; token < size(); ++token) {
      if (!tokens_.emplace(spellings_[token], token).second)
        refuse_tokenizer(fmt::format("two of its tokens are spelt {:.80}", spellings_[token]));
    }
    const auto lacks = [&](Token token) { return token >= size(); };
    if (std::ranges::any_of(vocabulary_.merges, lacks, &Merge::merged) ||
        std::ranges::any_of(vocabulary_.token_of_byte, lacks))
      refuse_tokenizer("it has more tokens than the model's vocab_size");
  }

  // A byte may have two tokens. Texts then get the one that is spelt as a character.
  void spell_bytes() {
    std::array<std::vector<Token>, 256> tokens_of_byte;
    for (Token token = 0; token < size(); ++token) {
      if (types_[token] == GgufTokenType::normal && vocabulary_.bytes_of_token[token].size() == 1)
        tokens_of_byte[static_cast<unsigned char>(vocabulary_.bytes_of_token[token].front())].push_back(
            token);
    }
    for (int byte = 0; byte < 256; ++byte) {
      const bool has_character = byte == ' ' || tokens_of_byte[byte].size() > 1;
      for (const Token token : tokens_of_byte[byte]) {
        if (has_character && token == vocabulary_.token_of_byte[byte]) continue;
        spellings_[token] = byte_piece(byte);
        types_[token] = GgufTokenType::byte;
      }
    }
  }

  void add_merges() {
    const auto* const found = std::ranges::find_if(pre_tokenizers, [&](const PreTokenizer& known) {
      return known.pattern == vocabulary_.rules.pattern &&
             known.splits_digits == vocabulary_.rules.splits_digits &&
             known.ignores_merges != vocabulary_.whole_words.empty();
    });
    if (found == std::end(pre_tokenizers))
      refuse_tokenizer("it knows that pre_tokenizer only with the other setting of ignore_merges");
    std::vector<std::string> merges;
    merges.reserve(vocabulary_.merges.size());
    for (const Merge& merge : vocabulary_.merges)
      merges.push_back(spelling_of(merge.left) + " " + spelling_of(merge.right));
    set("model", "gpt2");
    set("pre", found->name);
    set("merges", merges);
  }

  // As SentencePiece does, llama.cpp joins any two neighbours that spell a token, the best score first.
  void add_scores() {
    if (vocabulary_.rules.splits_at_spaces) refuse_tokenizer("its Metaspace sets split");
    const auto unmerged = -static_cast<double>(vocabulary_.merges.size());
    std::vector<double> scores(size(), unmerged);
    std::set<std::pair<Token, Token>> joined;
    for (double score = 0; const Merge& merge : vocabulary_.merges) {
      scores[merge.merged] = std::max(scores[merge.merged], score--);
      joined.emplace(merge.left, merge.right);
    }
    const auto find_normal = [&](std::string_view spelling) {
      const auto found = tokens_.find(spelling);
      return found != tokens_.end() && types_[found->second] == GgufTokenType::normal ? found->second
                                                                                      : no_token;
    };
    for (const std::string_view whole : spellings_) {
      if (find_normal(whole) == no_token) continue;
      for (std::size_t cut = 1; cut < whole.size(); ++cut) {
        const std::pair halves(find_normal(whole.substr(0, cut)), find_normal(whole.substr(cut)));
        if (halves.first == no_token || halves.second == no_token || joined.contains(halves)) continue;
        refuse_tokenizer(fmt::format("it would join {:.80} and {:.80}, for which there is no merge",
                                     whole.substr(0, cut), whole.substr(cut)));
      }
    }
    set("model", "llama");
    set("scores", scores);
  }

  // llama.cpp takes in the white space after added tokens only by this rule, in a model of that name.
  bool strips_as_phi3() const {
    const std::set<std::string_view> spared{"<unk>", "<s>", "<|endoftext|>"};
    const auto is_there = [&](std::string_view spelling) { return tokens_.contains(spelling); };
    const auto follows = [&](const AddedToken& added) {
      return !added.strips_left && added.strips_right != spared.contains(added.text);
    };
    return is_there("</s>") && std::ranges::all_of(spared, is_there) &&
           std::ranges::all_of(vocabulary_.added, follows);
  }

  // llama.cpp puts a space before every stretch between added tokens, or before none.
  void add_spacing() {
    const TextRules& rules = vocabulary_.rules;
    std::vector<Token> added;
    std::set<bool> spaced;
    std::size_t kept_bytes = 0;
    AddedTokenFinder(vocabulary_, false).split(prompts_.sample, added, [&](std::string_view stretch) {
      const bool has_prefix =
          rules.prefix == Prefix::always || (rules.prefix == Prefix::first && added.empty());
      spaced.insert(rules.prepends_mark || (has_prefix && !stretch.starts_with(' ')));
      kept_bytes += stretch.size();
    });
    if (spaced.size() > 1) {
      refuse_tokenizer(
          "it puts a space before only some parts of a chat",
          "for a Llama, set legacy to true in tokenizer_config.json and train again; or else use merge");
    }
    set("add_space_prefix", spaced.contains(true));

    for (const Token token : added)
      kept_bytes += std::ranges::find(vocabulary_.added, token, &AddedToken::token)->text.size();
    if (strips_as_phi3()) {
      metadata_["general.name"] = "phi3";
    } else if (kept_bytes != prompts_.sample.size()) {
      refuse_tokenizer("its added tokens take in a chat's white space, with lstrip or rstrip");
    }
  }

  // llama.cpp gives a template the spellings of its bos and eos. A chat gets a begin token only from that.
  void add_roles(std::span<const Token> end_tokens) {
    const auto token_or = [&](const std::string& spelling, Token other) {
      return tokens_.contains(spelling) ? tokens_.at(spelling) : other;
    };
    const Token begin = token_or(prompts_.begin, vocabulary_.begin_of_text.value_or(vocabulary_.end_of_text));
    std::vector<Token> ends{token_or(prompts_.end, vocabulary_.end_of_text)};
    if (std::max(begin, ends.front()) >= size())
      refuse_tokenizer("its begin or end token is past the model's vocab_size");
    for (const Token token : end_tokens) {
      if (token >= 0 && token < size() && std::ranges::count(ends, token) == 0) ends.push_back(token);
    }
    if (ends.size() > end_token_roles.size())
      refuse_tokenizer(fmt::format("eos_token_id names more than {} tokens", end_token_roles.size()));
    for (std::size_t i = 0; i < ends.size(); ++i)
      set(fmt::format("{}_token_id", end_token_roles[i]), ends[i]);
    set("eos_token_ids", ends);  // Ollama's
    set("bos_token_id", begin);
    set("add_eos_token", false);
    metadata_[gguf_adds_begin_key] = begin == vocabulary_.begin_of_text &&
                                     (!prompts_.is_chat || prompts_.sample.starts_with(spellings_[begin]));
  }

  const Vocabulary& vocabulary_;
  const PromptForm& prompts_;
  ByteAlphabet alphabet_;
  std::vector<std::string> spellings_;
  std::vector<GgufTokenType> types_;
  std::unordered_map<std::string_view, Token> tokens_;  // by their spellings
  xdna_gemm::InputJson metadata_;
};

}  // namespace

xdna_gemm::InputJson describe_for_gguf(const Vocabulary& vocabulary, Index size, const PromptForm& prompts,
                                       std::span<const Token> end_tokens) {
  return TokenDescriber(vocabulary, size, prompts).describe(end_tokens);
}

}  // namespace finetune
