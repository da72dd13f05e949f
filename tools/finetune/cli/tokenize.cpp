// xdna-finetune tokenize: turns data into a token file, which later runs read at once.
#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "text/token_file.hpp"
#include "train/model_folder.hpp"
#include "train/output_folder.hpp"

namespace gpt2::cli {

ExitStatus execute(const TokenizeCommand& command) {
  const Tokenizer tokenizer(command.model);
  refuse_overwriting(command.output, tokenizer_files(command.model));
  refuse_overwriting(command.output,
                     {command.data.path, command.model / config_name, command.model / weights_name});
  const std::vector<Token> tokens = command.data.read(tokenizer);
  write_token_file(command.output, tokens);
  print_tokenization(std::ssize(tokens), command.output, command.json);
  return ExitStatus::done;
}

}  // namespace gpt2::cli
