#include <fmt/ranges.h>

#include <random>
#include <string>

#include "tests/text/tiny.hpp"
#include "text/merger.hpp"
#include "text/unicode.hpp"

namespace finetune::test {
namespace {

using xdna_gemm::test::tiny_merges;

// Tokens that tiny_merges makes.
constexpr Token he = 257, space_the = 258, aaaa = 260, aaa = 261;

std::string words(std::string_view text, WordPattern pattern = WordPattern::gpt2) {
  std::vector<std::string_view> pieces;
  for_each_word(text, pattern, [&](std::string_view word) { pieces.push_back(word); });
  return fmt::format("{}", fmt::join(pieces, "|"));
}

// The definition, in quadratic time: merge the leftmost pair of the lowest rank until there is none.
Tokens merge_slowly(Tokens tokens, const std::vector<Merge>& merges) {
  for (const Merge& merge : merges) {
    for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
      if (tokens[i] != merge.left || tokens[i + 1] != merge.right) continue;
      tokens[i] = merge.merged;
      tokens.erase(tokens.begin() + static_cast<std::ptrdiff_t>(i) + 1);
      return merge_slowly(tokens, merges);
    }
  }
  return tokens;
}

Tokenizer edited(std::string_view from, std::string_view to) {
  const Tiny tiny;
  std::string json = xdna_gemm::read_file(tiny.folder / "tokenizer.json", 1 << 20);
  REQUIRE(json.find(from) != std::string::npos);
  tiny.folder.file("tokenizer.json", json.replace(json.find(from), from.size(), to));
  return Tokenizer(tiny.folder.path());
}

TEST_CASE("text is cut into words by the pattern of GPT-2") {
  CHECK(words("I'll say it's 42nd, WE'LL...") == "I|'ll| say| it|'s| 42|nd|,| WE|'|LL|...");
  CHECK(words("a   b\n\nc\t d  ") == "a|  | b|\n|\n|c|\t| d|  ");
  CHECK(words("été 日本語 ٣½😀!") == "été| 日本語| ٣½|😀!");
  for (const char* space : {"\v", "\u0085", "\u00a0", "\u2028", "\u3000"}) {
    CHECK(words(fmt::format("!{}!", space)) == fmt::format("!|{}|!", space));
  }
  for (const char* sign : {"\x1c", "\u180e", "\u200b", "\ufeff"}) {
    CHECK(words(fmt::format("!{}!", sign)) == fmt::format("!{}!", sign));
  }
}

TEST_CASE("the patterns of Llama 3 and Qwen differ in how they group digits") {
  CHECK(words("WE'LL pay $12345.\n\n ok", WordPattern::llama3) == "WE|'LL| pay| $|123|45|.\n\n| ok");
  CHECK(words("WE'LL pay $123", WordPattern::qwen2) == "WE|'LL| pay| $|1|2|3");
}

TEST_CASE("the pattern of Phi-4 parts cases and keeps an apostrophe with its word") {
  CHECK(words("WE'LL useCamelCase, it's 12345", WordPattern::o200k) ==
        "WE'LL| use|Camel|Case|,| it's| |123|45");
}

TEST_CASE("an added token may take in the white space on either side") {
  const std::string text = "x\x1c \u3000<|endoftext|>\n\u00a0y";
  CHECK(edited(R"(lstrip": false)", R"(lstrip": true)").encode(text) ==
        Tokens{'x', 0x1c, eot, '\n', 0xc2, 0xa0, 'y'});
  const Tokenizer stripping = edited(R"(rstrip": false)", R"(rstrip": true)");
  CHECK(stripping.encode(text.substr(6)) == Tokens{eot, 'y'});
  CHECK(!stripping.may_cut_between_words());
}

TEST_CASE("a tokenizer may normalise its text and take a known word whole") {
  CHECK(edited(R"("normalizer": null)", R"("normalizer": {"type": "NFC"})").encode("e\u0301") ==
        Tokens{e_acute});
  CHECK(edited(R"(["h", "e"], )", "").encode("he") == Tokens{'h', 'e'});
  CHECK(edited(R"("merges": [["Ġ", "t"], ["h", "e"], )", R"("ignore_merges": true, "merges": [)")
            .encode("he") == Tokens{he});
}

TEST_CASE("merging equals its definition on random rules and words") {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<Merge> merges;
    for (Token merged = 3; merged < 20;) {
      const Merge merge{static_cast<Token>(random() % merged), static_cast<Token>(random() % merged), merged};
      if (MergeTable(merges).find(merge.left, merge.right)) continue;
      merges.insert(merges.begin() + static_cast<std::ptrdiff_t>(random() % (merges.size() + 1)), merge);
      ++merged;
    }
    const MergeTable table(merges);
    Merger merger(table);
    for (int length = 1; length < 40; ++length) {
      Tokens bytes(length);
      for (Token& byte : bytes) merger.add(byte = static_cast<Token>(random() % 3));
      Tokens tokens;
      merger.finish(tokens);
      REQUIRE(tokens == merge_slowly(bytes, merges));
    }
  }
}

TEST_CASE_FIXTURE(Tiny, "encoding merges within words and finds the end-of-text token") {
  CHECK(tokenizer.size() == size);
  CHECK(tokenizer.end_of_text() == eot);
  CHECK(tokenizer.encode("").empty());
  CHECK(tokenizer.encode("the thea1é") == Tokens{'t', he, space_the, 'a', '1', e_acute});
  CHECK(tokenizer.encode("x <|endoftext|><|endoftext|><|") == Tokens{'x', ' ', eot, eot, '<', '|'});
  CHECK_ERROR(tokenizer.encode("ab\xed\xa0\x80"), "not UTF-8 at byte 2");
}

TEST_CASE_FIXTURE(Tiny, "128 KiB of one letter is encoded and a longer word than the limit is refused") {
  Tokens expected(1 << 15, aaaa);
  expected.push_back(aaa);
  CHECK(tokenizer.encode(std::string((1 << 17) + 3, 'a')) == expected);
  CHECK_ERROR(tokenizer.encode(std::string(max_word_bytes + 1, 'a')), "a word of 16777217 bytes");
}

TEST_CASE_FIXTURE(Tiny, "decoding gives valid UTF-8") {
  const std::string text = std::string("\ufeffthe \"é\"\\ 😀\r\n<|endoftext|>") + '\0';
  CHECK(tokenizer.decode(tokenizer.encode(text)) == text);
  CHECK(tokenizer.decode(Tokens{0xe6, 0x97, 'x', 0x80, size, -1, 0xf0}) == "\ufffdx\ufffd\ufffd");

  DecodeStream stream(tokenizer);
  CHECK(stream.next(0xe6).empty());
  CHECK(stream.next(0x97).empty());
  CHECK(stream.next(0xa5) == "日");
  std::mt19937 random(2);
  Tokens tokens(5000);
  std::string streamed;
  for (Token& token : tokens) streamed += stream.next(token = 0x70 + static_cast<Token>(random() % 0xa0));
  streamed += stream.next(tokens.emplace_back(0xf0));
  CHECK(streamed + stream.finish() == tokenizer.decode(tokens));
}

TEST_CASE_FIXTURE(Tiny, "the older files give the same tokenizer") {
  std::string merges = "\ufeff#version: 0.2\r\n";
  for (const auto& [left, right] : tiny_merges) merges += fmt::format("{} {}\r\n", left, right);
  std::filesystem::remove(folder / "tokenizer.json");
  folder.file("vocab.json", xdna_gemm::test::tiny_vocabulary_json());
  CHECK_ERROR(Tokenizer(folder.path()), "has no tokenizer");
  folder.file("merges.txt", "");
  CHECK_ERROR(Tokenizer(folder.path()), "merges.txt is damaged: found 0 bytes");
  folder.file("merges.txt", merges);
  folder.file("added_tokens.json", R"({"<pad>": 272})");
  CHECK(Tokenizer(folder.path()).encode(" theé<|endoftext|><pad>") == Tokens{space_the, e_acute, eot, 272});
  CHECK(!Tokenizer(folder.path()).begin_of_text());
  folder.file("tokenizer_config.json", R"({"add_bos_token": true, "bos_token": "<pad>"})");
  CHECK(Tokenizer(folder.path()).begin_of_text() == 272);
  CHECK(edited(R"(["h", "e"])", R"("h e")").encode("he") == Tokens{he});

  folder.file("config.json", "{}");
  CHECK(tokenizer_files(folder.path()) == std::vector{folder / "tokenizer_config.json", folder / "vocab.json",
                                                      folder / "merges.txt", folder / "added_tokens.json"});
}

TEST_CASE_FIXTURE(Tiny, "added tokens match longest first and may end a text") {
  folder.file("tokenizer_config.json", R"({"eos_token": {"content": "</s>"}, "added_tokens_decoder": {
      "272": {"content": "</s>", "normalized": false}, "273": {"content": "x y"}, "274": {"content": "x yz"},
      "275": {"content": "q<"}}})");
  const Tokenizer extended(folder.path());
  CHECK(extended.size() == 276);
  CHECK(extended.end_of_text() == 272);
  CHECK(extended.encode("x yx yzq<q</s>") == Tokens{273, 274, 275, 'q', 272});
  CHECK(extended.decode(Tokens{274}) == "x yz");
  folder.file("tokenizer_config.json", R"({"eos_token": "</s>"})");
  CHECK_ERROR(Tokenizer(folder.path()), "lacks the end-of-text token </s>");
}

TEST_CASE("another kind of tokenizer is refused by name") {
  CHECK_ERROR(edited("BPE", "WordPiece"), R"(the model is "WordPiece")");
  CHECK_ERROR(edited("ByteLevel", "Metaspace"), R"(pre_tokenizer is "Metaspace")");
  CHECK_ERROR(edited(R"("normalizer": null)", R"("normalizer": {"type": "NFKC"})"),
              R"(normalizer is "NFKC")");
  CHECK_ERROR(edited(R"(space": false)", R"(space": true)"), "add_prefix_space is true");
  CHECK_ERROR(edited(R"(regex": true)", R"(regex": false)"), "use_regex is false");
  CHECK_ERROR(edited(R"(dropout": null)", R"(dropout": 0.5)"), "dropout is 0.5");
  CHECK_ERROR(edited(R"(word": false)", R"(word": true)"), "single_word is true");
  CHECK_ERROR(edited(R"("\u0041": 65,)", ""), "byte 0x41");
}

TEST_CASE("a damaged tokenizer is reported with its file") {
  CHECK_ERROR(edited("]]}}", ""), "tokenizer.json is damaged");
  CHECK_ERROR(edited(R"("merges")", R"("other")"), "'merges' not found");
  CHECK_ERROR(edited(R"(["h", "e"])", R"(["h", "x"])"), R"(merge 2 needs the token "hx")");
  CHECK_ERROR(edited(": 257", ": 256"), "two tokens have the number 256");
  CHECK_ERROR(edited(": 257", ": -1"), "number is -1");
  CHECK_ERROR(edited(": 257", ": 4294967296"), "number is 4294967296");
  CHECK_ERROR(edited("<|endoftext|>", ""), "an added token is empty");
}

}  // namespace
}  // namespace finetune::test
