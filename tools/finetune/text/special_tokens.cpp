#include "text/special_tokens.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace finetune {
namespace {

constexpr std::string_view gpt2_end_of_text = "<|endoftext|>";
constexpr std::array<std::string_view, 7> usual_roles{"bos_token", "eos_token", "unk_token", "sep_token",
                                                      "pad_token", "cls_token", "mask_token"};

// For each of the usual roles.
std::array<std::string_view, usual_roles.size()> default_tokens(std::string_view class_name) {
  if (class_name.starts_with("GPT2") || class_name.starts_with("Qwen2"))
    return {gpt2_end_of_text, gpt2_end_of_text, gpt2_end_of_text};
  if (class_name.starts_with("Llama")) return {"<s>", "</s>", "<unk>"};
  if (class_name.starts_with("Gemma")) return {"<bos>", "<eos>", "<unk>", "", "<pad>", "", "<mask>"};
  return {};
}

// Anything but a text, or an object that holds one, names no token.
void append_special(std::vector<SpecialToken>& tokens, SpecialToken token,
                    const xdna_gemm::InputJson& value) {
  token.fields = value.is_object() ? value : xdna_gemm::InputJson{{"content", value}};
  if (!token.fields["content"].is_string()) return;
  token.text = token.fields["content"].get<std::string>();
  token.fields["special"] = true;
  if (!token.text.empty()) tokens.push_back(std::move(token));
}

}  // namespace

std::string tokenizer_class(const xdna_gemm::InputJson& settings) {
  const xdna_gemm::InputJson name = settings.value("tokenizer_class", xdna_gemm::InputJson());
  return name.is_string() ? name.get<std::string>() : "GPT2Tokenizer";
}

SpecialTokens list_special_tokens(const xdna_gemm::InputJson& settings) {
  const auto defaults = default_tokens(tokenizer_class(settings));
  SpecialTokens special{.end_of_text = std::string(gpt2_end_of_text)};
  for (std::size_t i = 0; i < usual_roles.size(); ++i) {
    const std::string role(usual_roles[i]);
    append_special(special.tokens, {.key = role, .has_role = true},
                   settings.value(role, xdna_gemm::InputJson(defaults[i])));
    if (!special.tokens.empty() && special.tokens.back().key == "eos_token")
      special.end_of_text = special.tokens.back().text;
  }

  const char* const list_key =
      settings.contains("extra_special_tokens") ? "extra_special_tokens" : "additional_special_tokens";
  const xdna_gemm::InputJson listed = settings.value(list_key, xdna_gemm::InputJson());
  const auto append_own_role = [&](const std::string& key, const xdna_gemm::InputJson& value) {
    append_special(special.tokens, {.key = key, .has_role = true, .has_known_place = false}, value);
  };
  for (const auto& [key, value] : settings.items()) {
    if (key.ends_with("_token") && std::ranges::count(usual_roles, key) == 0) append_own_role(key, value);
  }
  for (const auto& [key, value] : listed.items()) {
    if (listed.is_object())
      append_own_role(key, value);
    else
      append_special(special.tokens, {.key = list_key}, value);
  }
  return special;
}

}  // namespace finetune
