// The input is a token file, less the unused part of its header.
#include <algorithm>

#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "text/token_file.hpp"

namespace xdna_gemm::fuzz {
namespace {

constexpr std::size_t used_header_bytes = 12;
constexpr std::size_t unused_header_bytes = 1012;
constexpr Index vocabulary_size = 50257;

std::vector<std::string> tokens_seeds() {
  finetune::write_token_file(scratch() / "seed.bin", std::vector<finetune::Token>{50256, 104, 258});
  return {contents_of(scratch() / "seed.bin").erase(used_header_bytes, unused_header_bytes)};
}

bool run_tokens(std::string_view input) {
  std::string bytes(input);
  if (bytes.size() >= used_header_bytes) bytes.insert(used_header_bytes, unused_header_bytes, '\0');
  std::vector<finetune::Token> tokens;
  const auto read = [&] {
    const InputFile file(scratch() / "in.bin");
    tokens = finetune::read_token_file(file, vocabulary_size, [&](std::uint64_t done_bytes) {
      require(done_bytes < file.size_bytes(), "progress stays within the file");
    });
  };
  if (!write_with_wanted_size("in.bin", bytes, "bytes, expected ", 0, read)) return false;
  require(std::ranges::max(tokens) < vocabulary_size, "every token is in the vocabulary");
  finetune::write_token_file(scratch() / "out.bin", tokens);
  require(contents_of(scratch() / "out.bin") == contents_of(scratch() / "in.bin"),
          "a token file survives reading and writing");
  return true;
}

}  // namespace

const Target tokens_target{"tokens", tokens_seeds, run_tokens};

}  // namespace xdna_gemm::fuzz
