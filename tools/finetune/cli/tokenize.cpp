// xdna-finetune tokenize: turns data into a token file, which later runs read at once.
#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "common/outputs.hpp"
#include "text/token_file.hpp"

namespace finetune::cli {

ExitStatus execute(const TokenizeCommand& command) {
  const Tokenizer tokenizer(command.model);
  std::vector<std::filesystem::path> inputs = tokenizer_files(command.model);
  inputs.push_back(command.data.path);
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(command.model)) {
    if (path.extension() == ".json" || path.extension() == ".safetensors") inputs.push_back(path);
  }
  xdna_gemm::cli::refuse_overwriting(command.output, inputs);
  if (!command.overwrite) xdna_gemm::cli::refuse_existing(command.output);
  const Dataset data = command.data.read(tokenizer, ChatTemplate(command.model, tokenizer));
  if (data.has_examples()) {
    fail(ErrorCode::unsupported,
         "{} holds examples, whose bounds and answers a token file cannot mark: train on it as it is",
         command.data.path.string());
  }
  write_token_file(command.output, data.tokens);
  print_tokenization(std::ssize(data.tokens), command.output, command.json);
  return ExitStatus::done;
}

}  // namespace finetune::cli
