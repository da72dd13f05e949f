// The input is a text to encode, and then a tokenizer's files. One byte stands for the vocabulary's 256 byte
// tokens, which would otherwise draw nearly every edit.
#include <algorithm>
#include <iterator>

#include "support/utf8.hpp"
#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/support/tiny_pieces.hpp"
#include "tests/support/tiny_tokenizer.hpp"
#include "text/tokenizer.hpp"
#include "text/unicode.hpp"

namespace xdna_gemm::fuzz {
namespace {

constexpr const char* tokenizer_names[] = {
    "tokenizer.json",         "vocab.json", "merges.txt", "added_tokens.json", "tokenizer_config.json",
    "special_tokens_map.json"};
constexpr std::string_view byte_tokens_mark = "\x01";
constexpr std::string_view byte_pieces_mark = "\x02";  // the same, where it falls back to bytes

const std::string& byte_tokens() {
  static const std::string all = test::tiny_vocabulary_json();
  static const std::string entries = all.substr(1, all.find(": 255,") + 5);
  return entries;
}

std::string replace_first(std::string text, std::string_view from, std::string_view to) {
  if (const std::size_t at = text.find(from); at != std::string::npos) text.replace(at, from.size(), to);
  return text;
}

std::vector<std::string> tokenizer_seeds() {
  const std::string text = "the aaaaa1 caf\u00e9's\n\n  <pad>\U0001F600<|endoftext|>";
  test::write_tiny_tokenizer(scratch() / "seed");
  const auto shorten = [](const std::string& json) {
    return replace_first(json, byte_tokens(), byte_tokens_mark);
  };
  return {
      join_parts({text, shorten(contents_of(scratch() / "seed/tokenizer.json"))}),
      join_parts({text, "", shorten(test::tiny_vocabulary_json()), "#version: 0.2\r\nh e\na a\naa a\n",
                  R"({"<pad>": 272, "<pa": 273})",
                  R"({"eos_token": {"content": "<s>"}, "add_prefix_space": false,
                          "added_tokens_decoder": {"272": {"content": "<s>", "normalized": false}}})",
                  R"({"unk_token": "<|endoftext|>"})"}),
      join_parts({text, shorten(contents_of(scratch() / "seed/tokenizer.json")), "", "", R"({"<pad>": 272})",
                  R"({"split_special_tokens": true, "additional_special_tokens": ["<pa"]})",
                  R"({"pad_token": "<pad>"})"}),
      join_parts({text + " </s> a",
                  replace_first(test::tiny_pieces_json(), test::byte_pieces_json(), byte_pieces_mark), "", "",
                  "", R"({"eos_token": "</s>", "legacy": true, "tokenizer_class": "LlamaTokenizer"})"})};
}

void check_decoding(const finetune::Tokenizer& tokenizer, const std::vector<finetune::Token>& tokens) {
  finetune::DecodeStream stream(tokenizer);
  std::string pieces;
  for (const finetune::Token token : tokens) pieces += stream.next(token);
  require(pieces + stream.finish() == tokenizer.decode(tokens), "decoding in pieces gives the same text");
}

bool run_tokenizer(std::string_view input) {
  const auto parts = split_parts(input, 1 + std::size(tokenizer_names));
  for (std::size_t i = 1; i < parts.size(); ++i) {
    static const std::string byte_pieces = test::byte_pieces_json();
    const std::string file = replace_first(std::string(parts[i]), byte_tokens_mark, byte_tokens());
    write_or_remove(tokenizer_names[i - 1], replace_first(file, byte_pieces_mark, byte_pieces));
  }
  std::optional<finetune::Tokenizer> tokenizer;
  if (refusal([&] { tokenizer.emplace(scratch().path()); })) return false;
  require(!tokenizer->bytes(tokenizer->end_of_text()).empty(), "the end-of-text token has a spelling");

  const std::string text = xdna_gemm::replace_invalid_utf8(parts[0]);
  require(refusal([&] { tokenizer->encode(parts[0]); }).has_value() == (text != parts[0]),
          "UTF-8 is accepted, and nothing else");
  const std::vector<finetune::Token> tokens = tokenizer->encode(text);
  const auto holds = [&](std::string_view word) { return input.find(word) != std::string_view::npos; };
  const bool strips = std::ranges::any_of(
      tokenizer->added_tokens(), [](const auto& token) { return token.strips_left || token.strips_right; });
  const bool is_lossless = holds(byte_tokens_mark) && !holds("NFC") && !holds("byte_fallback") && !strips;
  require(!is_lossless || tokenizer->decode(tokens) == text, "a text survives encoding and decoding");
  check_decoding(*tokenizer, tokens);
  const auto bytes = reinterpret_cast<const unsigned char*>(parts[0].data());
  check_decoding(*tokenizer, {bytes, bytes + parts[0].size()});  // a model may emit any tokens
  return true;
}

}  // namespace

const Target tokenizer_target{"tokenizer", tokenizer_seeds, run_tokenizer, true};

}  // namespace xdna_gemm::fuzz
