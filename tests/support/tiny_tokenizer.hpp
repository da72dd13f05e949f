// A GPT-2 tokenizer that needs no download. Tokens 0 to 255 are the bytes of the same value, a token for each
// of tiny_merges follows, and the last is <|endoftext|>.
#pragma once

#include <fmt/format.h>

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "xdna_gemm/file.hpp"

namespace xdna_gemm::test {

// As the files spell them: Ġ is a space, Ċ a line feed, and Ã © are the two bytes of é.
inline constexpr auto tiny_merges =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"Ġ", "t"},
                                                                  {"h", "e"},
                                                                  {"Ġt", "he"},
                                                                  {"a", "a"},
                                                                  {"aa", "aa"},
                                                                  {"aa", "a"},
                                                                  {"Ċ", "Ċ"},
                                                                  {"Ġ", "Ġ"},
                                                                  {"'", "s"},
                                                                  {"Ã", "©"},
                                                                  {"e", "a"},
                                                                  {"t", "h"},
                                                                  {"Ġ", "a"},
                                                                  {"a", "1"},
                                                                  {"Ġ", "Â"}});

inline constexpr int tiny_end_of_text = 256 + static_cast<int>(tiny_merges.size());

// The text of vocab.json.
inline std::string tiny_vocabulary_json() {
  std::string json = "{";
  int id = 0;
  for (int stand_in = 256; id < 256; ++id) {
    const bool visible = (id > ' ' && id <= '~') || (id > 0xa0 && id != 0xad);
    json += fmt::format(R"("\u{:04x}": {}, )", visible ? id : stand_in++, id);
  }
  for (const auto& [left, right] : tiny_merges) json += fmt::format(R"("{}{}": {}, )", left, right, id++);
  return json + fmt::format(R"("<|endoftext|>": {}}})", id);
}

// Writes tokenizer.json and tokenizer_config.json, which Transformers loads too. Returns the vocabulary's
// size.
inline int write_tiny_tokenizer(const std::filesystem::path& folder) {
  std::string merges;
  for (const auto& [left, right] : tiny_merges) {
    merges += fmt::format(R"({}["{}", "{}"])", merges.empty() ? "" : ", ", left, right);
  }
  std::filesystem::create_directories(folder);
  write_file(folder / "tokenizer.json", fmt::format(R"({{"version": "1.0",
"added_tokens": [{{"id": {}, "content": "<|endoftext|>", "special": true,
                  "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}}],
"normalizer": null,
"pre_tokenizer": {{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true}},
"decoder": {{"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true}},
"model": {{"type": "BPE", "dropout": null, "vocab": {}, "merges": [{}]}}}})",
                                                    tiny_end_of_text, tiny_vocabulary_json(), merges));
  write_file(folder / "tokenizer_config.json", R"({"tokenizer_class": "GPT2Tokenizer"})");
  return tiny_end_of_text + 1;
}

// The plainest ChatML template, as Transformers' documentation has it.
inline constexpr std::string_view chatml_template =
    R"({% for message in messages %}{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}})"
    R"({% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

// The same with that template, and two more tokens for the start and the end of a turn.
inline void write_tiny_chat_tokenizer(const std::filesystem::path& folder) {
  write_tiny_tokenizer(folder);
  write_file(folder / "tokenizer_config.json", R"({"added_tokens_decoder": {
      "272": {"content": "<|im_start|>", "special": true}, "273": {"content": "<|im_end|>", "special": true}}})");
  write_file(folder / "chat_template.jinja", chatml_template);
}

}  // namespace xdna_gemm::test
