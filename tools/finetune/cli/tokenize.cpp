// xdna-finetune tokenize: turns data into a token file, which later runs read at once.
#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "text/token_file.hpp"
#include "tools/common/outputs.hpp"

namespace gpt2::cli {

ExitStatus execute(const TokenizeCommand& command) {
  const Tokenizer tokenizer(command.model);
  std::vector<std::filesystem::path> inputs = tokenizer_files(command.model);
  inputs.push_back(command.data.path);
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(command.model)) {
    if (path.extension() == ".json" || path.extension() == ".safetensors") inputs.push_back(path);
  }
  xdna_gemm::cli::refuse_overwriting(command.output, inputs);
  const std::vector<Token> tokens = command.data.read(tokenizer);
  write_token_file(command.output, tokens);
  print_tokenization(std::ssize(tokens), command.output, command.json);
  return ExitStatus::done;
}

}  // namespace gpt2::cli
