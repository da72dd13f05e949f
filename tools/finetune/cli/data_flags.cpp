#include "cli/data_flags.hpp"

#include "cli/console.hpp"
#include "train/sampling.hpp"

namespace gpt2::cli {

std::vector<Token> DataFlags::read(const Tokenizer& tokenizer) const {
  ProgressLine progress;
  DataOptions with_progress = options;
  with_progress.progress = [&](std::uint64_t done_bytes, std::uint64_t total_bytes) {
    progress.show(fmt::format("reading the data: {:.0f}/{:.0f} MB", done_bytes / 1e6, total_bytes / 1e6));
  };
  return read_tokens(path, tokenizer, with_progress);
}

std::vector<Token> DataFlags::read_for(const Config& config, const Tokenizer& tokenizer) const {
  std::vector<Token> tokens = read(tokenizer);
  check_vocabulary(tokens, config, path.string());
  return tokens;
}

}  // namespace gpt2::cli
