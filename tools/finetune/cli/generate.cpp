// xdna-finetune generate: continues a prompt, printing as it goes.
#include <cmath>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/report.hpp"
#include "train/model_folder.hpp"

namespace gpt2::cli {

ExitStatus execute(const GenerateCommand& command) {
  if (const double temperature = command.sampling.temperature;
      temperature < 0 || !std::isfinite(temperature)) {
    fail(ErrorCode::invalid_argument, "--temperature is {}, but must be finite and at least 0", temperature);
  }
  const xdna_gemm::Context context = open_context(command.context);
  const Config config = read_config(command.model);
  const Tokenizer tokenizer(command.model);
  const std::vector<Token> prompt = encode_prompt(command.prompt, tokenizer, config);
  const Parameters weights = load_weights(command.model);

  if (command.json) {
    std::vector<Token> tokens;
    generate(weights, context, tokenizer, prompt, command.sampling,
             [&](Token token) { tokens.push_back(token); });
    print_generation_json(command.prompt, tokenizer.decode(tokens), tokens);
  } else {
    DecodeStream stream(tokenizer);
    print(command.prompt);
    generate(weights, context, tokenizer, prompt, command.sampling,
             [&](Token token) { print(stream.next(token)); });
    print(stream.finish() + "\n");
  }
  return ExitStatus::done;
}

}  // namespace gpt2::cli
