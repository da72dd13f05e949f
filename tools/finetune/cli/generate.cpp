// xdna-finetune generate: continues or answers a prompt, printing as it goes.
#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "run/console.hpp"

namespace finetune::cli {

ExitStatus execute(const GenerateCommand& command) {
  check_sampling(command.sampling);
  const ModelText text{command.model, command.adapter};
  const Backends backends = command.backend.with_default_share().open(text.config);
  std::vector<Message> messages{{"user", command.prompt}};
  if (command.system) messages.insert(messages.begin(), {"system", *command.system});
  const std::vector<Token> prompt =
      command.chat ? text.chat.encode_prompt(messages) : encode_prompt(command.prompt, text.tokenizer);
  check_prompt(prompt, text.config);
  std::vector<Token> end_tokens = text.end_tokens();
  if (command.chat) end_tokens.push_back(text.chat.end_of_turn());
  const FrozenModel frozen(text, command.adapter, backends);
  Decoder decoder(frozen.weights, backends, frozen.adapter_or_null());

  std::vector<Token> tokens;
  const bool continues = !command.chat && !command.prompt.empty();
  DecodeStream stream(text.tokenizer, continues);
  if (!command.json && !command.chat) print(command.prompt);
  generate(decoder, text.tokenizer, prompt, end_tokens, command.sampling, [&](Token token) {
    command.json ? tokens.push_back(token) : print(stream.next(token));
    return true;
  });
  if (command.json) {
    print_generation_json(command.prompt, text.tokenizer.decode(tokens, continues), tokens);
  } else {
    print(stream.finish() + "\n");
  }
  return ExitStatus::done;
}

}  // namespace finetune::cli
