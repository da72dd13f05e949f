// Questions and answers in turn. The decoder's cache lasts between them, so a turn reads only what is new.
#pragma once

#include "run/model_flags.hpp"
#include "train/sampling.hpp"

namespace finetune {

class Conversation {
 public:
  struct Answer {
    std::string text;
    std::vector<Token> tokens;
    bool is_whole = false;      // it came to its end token
    Index prompt_tokens = 0;    // with the earlier turns
    Index cached_tokens = 0;    // of those
    Index forgotten_turns = 0;  // the earliest, to make room for this one
  };

  // The model and the decoder must outlive it.
  Conversation(const ModelText& model, Decoder& decoder, const std::optional<std::string>& system,
               Sampling sampling);

  // Gives `show` the answer in pieces, and stops early if that says no. If it throws, the question is
  // forgotten.
  Answer ask(const std::string& question, const std::function<bool(std::string_view)>& show);

 private:
  std::vector<Token> prompt_for(const std::string& question, Index forgotten_turns) const;

  const ModelText& model_;
  Decoder& decoder_;
  Sampling sampling_;
  std::vector<Token> end_tokens_;
  std::vector<Message> opening_;  // the system prompt, if any
  std::vector<Message> history_;  // a question and its answer for each turn
};

}  // namespace finetune
