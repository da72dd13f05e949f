// A model's chat template. No Jinja is interpreted: a template is known by its fingerprint, and its form is
// held here as data.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/tokenizer.hpp"

namespace finetune {

enum class Speaker { system, user, assistant };

struct Message {
  Speaker speaker = Speaker::user;
  std::string content;
  bool scored = false;
};

// Tokens, and for each whether the model is to learn to give it.
struct Example {
  std::vector<Token> tokens;
  std::vector<bool> scored;

  // `text` follows `lead`, and alone is scored. A token that straddles them counts as the text's.
  void append(const Tokenizer& tokenizer, const std::string& lead, const std::string& text = "");
};

struct ChatForm;

class ChatTemplate {
 public:
  ChatTemplate(const std::filesystem::path& model_folder, Tokenizer tokenizer);

  bool exists() const { return exists_; }
  bool is_known() const { return form_ != nullptr; }

  // These throw unless it is known. An answer is scored through its end token.
  Example encode(std::span<const Message> messages) const;
  std::vector<Token> encode_prompt(std::span<const Message> messages) const;  // up to the next answer
  Token end_of_turn() const;

 private:
  const ChatForm& form() const;

  std::filesystem::path folder_;
  Tokenizer tokenizer_;
  bool exists_ = false;
  const ChatForm* form_ = nullptr;
  std::optional<std::string> default_system_prompt_;
};

// What to do with a template or a conversation that is not built here.
inline constexpr const char* python_route_advice =
    "turn the data into tokens with `python -m xdna_gemm.chat MODEL DATA -o tokens.jsonl`, and train on "
    "those";

}  // namespace finetune
