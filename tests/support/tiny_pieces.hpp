// A tokenizer in the form of Llama 2's, which falls back to bytes. Tokens 0 to 255 are the bytes of the same
// value.
#pragma once

#include <fmt/format.h>

#include <string>

namespace xdna_gemm::test {

inline std::string byte_pieces_json() {
  std::string entries;
  for (int byte = 0; byte < 256; ++byte) entries += fmt::format(R"("<0x{0:02X}>": {0}, )", byte);
  return entries;
}

// The text of tokenizer.json.
inline std::string tiny_pieces_json() {
  return R"({"added_tokens": [{"id": 263, "content": "</s>", "special": true, "normalized": false, "rstrip": false}],
"normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
               {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
"pre_tokenizer": null,
"model": {"type": "BPE", "byte_fallback": true, "vocab": {)" +
         byte_pieces_json() +
         R"("▁": 256, "a": 257, "é": 258, "▁a": 259, "aa": 260, "é▁": 261, "aaaa": 262, "</s>": 263},
"merges": ["é ▁", "a a", "▁ a", "aa aa"]}})";
}

}  // namespace xdna_gemm::test
