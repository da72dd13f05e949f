#include "run/conversation.hpp"

namespace finetune {

Conversation::Conversation(const ModelText& model, Decoder& decoder, const std::optional<std::string>& system,
                           Sampling sampling)
    : model_(model),
      decoder_(decoder),
      sampling_(sampling),
      end_tokens_(model.end_tokens({model.chat.end_of_turn()})) {
  if (system) opening_.push_back({"system", *system});
}

std::vector<Token> Conversation::prompt_for(const std::string& question, Index forgotten_turns) const {
  std::vector<Message> messages = opening_;
  messages.insert(messages.end(), history_.begin() + 2 * forgotten_turns, history_.end());
  messages.push_back({"user", question});
  return model_.chat.encode_prompt(messages);
}

Conversation::Answer Conversation::ask(const std::string& question,
                                       const std::function<bool(std::string_view)>& show) {
  const Index positions = model_.config.positions;
  const Index room = std::min(sampling_.tokens, positions / 4);  // for the answer
  Answer answer;
  std::vector<Token> prompt = prompt_for(question, 0);
  while (std::ssize(prompt) + room > positions && 2 * answer.forgotten_turns < std::ssize(history_))
    prompt = prompt_for(question, ++answer.forgotten_turns);
  check_prompt(prompt, model_.config);
  decoder_.rewind_for(prompt);
  answer.prompt_tokens = std::ssize(prompt);
  answer.cached_tokens = decoder_.length();

  // Past the model's positions, generation would lose the template's opening.
  Sampling sampling = sampling_;
  sampling.tokens = std::min(sampling.tokens, positions + 1 - answer.prompt_tokens);
  DecodeStream stream(model_.tokenizer);
  answer.is_whole = generate(decoder_, model_.tokenizer, prompt, end_tokens_, sampling, [&](Token token) {
    answer.tokens.push_back(token);
    return show(stream.next(token));
  });
  show(stream.finish());
  answer.text = model_.tokenizer.decode(answer.tokens);

  history_.erase(history_.begin(), history_.begin() + 2 * answer.forgotten_turns);
  history_.insert(history_.end(), {{"user", question}, {"assistant", answer.text}});
  ++sampling_.seed;
  return answer;
}

}  // namespace finetune
