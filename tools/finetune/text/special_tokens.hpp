// The special tokens that a tokenizer's settings name, in the order in which Transformers numbers the new
// ones.
#pragma once

#include <string>
#include <vector>

#include "support/input_json.hpp"

namespace finetune {

struct SpecialToken {
  std::string key;  // the setting that names it
  std::string text;
  xdna_gemm::InputJson fields;  // as an entry of added_tokens_decoder
  bool has_role = false;        // as pad_token has, and an entry of a list has not
  bool has_known_place =
      true;  // a role of the model's own comes in the file's order, which the parser forgets
};

struct SpecialTokens {
  std::vector<SpecialToken> tokens;
  std::string end_of_text;
};

// Such as "GPT2Tokenizer", which is also the default.
std::string tokenizer_class(const xdna_gemm::InputJson& settings);

SpecialTokens list_special_tokens(const xdna_gemm::InputJson& settings);

}  // namespace finetune
