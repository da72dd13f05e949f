// The special tokens that a tokenizer's settings name, in the order in which Transformers numbers the new
// ones.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace finetune {

struct SpecialToken {
  std::string key;  // the setting that names it
  std::string text;
  nlohmann::json fields;  // as an entry of added_tokens_decoder
  bool has_role = false;  // as pad_token has, and an entry of a list has not
  bool has_known_place =
      true;  // a role of the model's own comes in the file's order, which the parser forgets
};

struct SpecialTokens {
  std::vector<SpecialToken> tokens;
  std::string end_of_text;
};

// Such as "GPT2Tokenizer", which is also the default.
std::string tokenizer_class(const nlohmann::json& settings);

SpecialTokens list_special_tokens(const nlohmann::json& settings);

}  // namespace finetune
