#include "run/samples.hpp"

#include <algorithm>

#include "run/console.hpp"
#include "train/sampling.hpp"

namespace finetune {

Samples::Samples(const TrainCommand& command, const TrainPlan& plan) : command_(command), plan_(plan) {
  const ModelText& model = plan.model;
  if (!plan.data.has_examples()) {
    prompt_ = encode_prompt(command.prompt, model.tokenizer);
  } else if (command.prompt.empty()) {
    const Sequences unseen = plan.validation.size() > 0 ? plan.validation : Sequences::first_of(plan.data, 1);
    const auto [tokens, scored] = unseen.example(0);
    const Index answer = std::find(scored.begin(), scored.end(), true) - scored.begin();
    prompt_.assign(tokens.begin(), tokens.begin() + answer);
    unshown_question_ = model.tokenizer.decode(prompt_);
  } else {
    const std::vector<Message> question{{"user", command.prompt}};
    prompt_ = model.chat.exists() ? model.chat.encode_prompt(question)
                                  : encode_prompt(command.prompt, model.tokenizer);
    unshown_question_ = command.prompt;
  }
  check_prompt(prompt_, model.config);
}

std::optional<std::string> Samples::take(const Parameters& weights, const Parameters* adapter,
                                         std::string_view when) {
  if (command_.sample_tokens == 0) return std::nullopt;
  const bool answers = plan_.data.has_examples();
  Sampling sampling{.tokens = command_.sample_tokens, .seed = plan_.settings.seed};
  if (answers) sampling.temperature = 0;  // so that only the training makes them differ
  Decoder decoder(weights, plan_.backends, adapter);
  std::vector<Token> tokens;
  const std::vector<Token> end_tokens = plan_.model.end_tokens(plan_.data.end_tokens);
  generate(decoder, plan_.model.tokenizer, prompt_, end_tokens, sampling, [&](Token token) {
    tokens.push_back(token);
    return true;
  });
  std::string text = (answers ? "" : command_.prompt) +
                     plan_.model.tokenizer.decode(tokens, !answers && !command_.prompt.empty());
  if (command_.json) return text;
  if (!unshown_question_.empty())
    print(fmt::format("--- Prompt ---\n{}\n\n", std::exchange(unshown_question_, {})));
  print(fmt::format("--- {} fine-tuning ---\n{}\n\n", when, text));
  return text;
}

}  // namespace finetune
