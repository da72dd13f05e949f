// A model's own chat template, which the Python helper renders.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/helper.hpp"
#include "text/tokenizer.hpp"

namespace finetune {

// Tokens, and for each whether the model is to learn to give it.
struct Example {
  std::vector<Token> tokens;
  std::vector<bool> scored;

  // `text` follows `lead`, and alone is scored. A token that straddles them counts as the text's.
  void append(const Tokenizer& tokenizer, const std::string& lead, const std::string& text = "",
              std::string_view breaker = {});
};

struct Message {
  std::string role;
  std::string content;
};

// A chat as the helper takes it: the arguments of cut() in python/helper/chat_templates.py.
struct ChatRequest {
  std::string json;
  std::string place;  // for errors
};

bool has_chat_template(const std::filesystem::path& folder);

class ChatTemplate {
 public:
  // Needs no Python until something is rendered.
  ChatTemplate(const std::filesystem::path& folder, Tokenizer tokenizer);

  bool exists() const { return !setup_.empty(); }
  const std::filesystem::path& folder() const { return folder_; }
  const std::string& setup() const { return setup_; }  // for the helper's jobs
  bool operator==(const ChatTemplate& other) const { return setup_ == other.setup_; }

  // These throw unless it exists. An answer is scored through its end token, and `notes` are as a Dataset's.
  using Visit = std::function<void(const Example& example, std::span<const std::string> notes)>;
  void encode(std::span<const ChatRequest> chats, const Visit& visit) const;
  std::vector<Token> encode_prompt(std::span<const Message> messages) const;  // up to the next answer
  Token end_of_turn() const;

 private:
  void ask(std::string_view arguments, const std::function<void(std::string_view)>& visit) const;

  std::filesystem::path folder_;
  Tokenizer tokenizer_;
  std::string setup_;  // the templates and the tokens that they may use, as a JSON string
  std::shared_ptr<xdna_gemm::cli::Helper> helper_;
};

}  // namespace finetune
