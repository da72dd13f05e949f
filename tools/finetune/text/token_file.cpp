#include "text/token_file.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <string>

namespace finetune {
namespace {

using xdna_gemm::InputFile;

// 256 int32, of which three are used, and then the tokens as uint16.
struct TokenFileHeader {
  std::int32_t magic;
  std::int32_t version;
  std::int32_t count;
  std::array<std::int32_t, 253> unused;
};
using StoredToken = std::uint16_t;
static_assert(std::endian::native == std::endian::little);

constexpr std::int32_t token_file_magic = 20240520;
constexpr std::int32_t token_file_version = 1;
constexpr std::size_t block_tokens = 1 << 16;

std::size_t read_token_count(const InputFile& file) {
  const std::string name = file.path().string();
  TokenFileHeader header{};
  if (file.size_bytes() < sizeof header) {
    fail(ErrorCode::bad_file,
         "{} is truncated or not an llm.c token file: found {} bytes, expected a header of {}", name,
         file.size_bytes(), sizeof header);
  }
  file.read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.magic != token_file_magic) {
    fail(ErrorCode::bad_file,
         "{} is not an llm.c token file for GPT-2: found the magic number {}, expected {}. Use the text that "
         "it was made from",
         name, header.magic, token_file_magic);
  }
  if (header.version != token_file_version) {
    fail(ErrorCode::bad_file, "{}: found token file version {}, expected {}", name, header.version,
         token_file_version);
  }
  if (header.count <= 0)
    fail(ErrorCode::bad_file, "{}: found a count of {} tokens, expected some", name, header.count);
  const std::uint64_t expected_bytes = sizeof header + header.count * sizeof(StoredToken);
  if (file.size_bytes() != expected_bytes) {
    fail(ErrorCode::bad_file,
         "{} is {}: found {} bytes, expected {} for its {} tokens. Copy or make it again", name,
         file.size_bytes() < expected_bytes ? "truncated" : "too long", file.size_bytes(), expected_bytes,
         header.count);
  }
  return header.count;
}

}  // namespace

std::vector<Token> read_token_file(const InputFile& file, Index vocabulary_size,
                                   const std::function<void(std::uint64_t)>& progress) {
  const std::size_t count = read_token_count(file);
  std::vector<Token> tokens;
  tokens.reserve(count);
  for (std::vector<StoredToken> block; tokens.size() < count;) {
    const std::uint64_t offset_bytes = sizeof(TokenFileHeader) + tokens.size() * sizeof(StoredToken);
    progress(offset_bytes);
    block.resize(std::min(block_tokens, count - tokens.size()));
    file.read(offset_bytes, std::as_writable_bytes(std::span(block)));
    for (const Token token : block) {
      if (token >= vocabulary_size) {
        fail(ErrorCode::bad_file,
             "{}: found token {} at position {}, expected one below {}. Make the file with this model's "
             "tokenizer",
             file.path().string(), token, tokens.size(), vocabulary_size);
      }
      tokens.push_back(token);
    }
  }
  return tokens;
}

void write_token_file(const std::filesystem::path& file, std::span<const Token> tokens) {
  constexpr std::size_t max_tokens = (max_data_file_bytes - sizeof(TokenFileHeader)) / sizeof(StoredToken);
  if (tokens.size() > max_tokens) {
    fail(ErrorCode::invalid_argument, "{} would hold {} tokens, and the limit is {}. Split the data",
         file.string(), tokens.size(), max_tokens);
  }
  xdna_gemm::AtomicWriter writer(file);
  const TokenFileHeader header{
      token_file_magic, token_file_version, static_cast<std::int32_t>(tokens.size()), {}};
  writer.write(std::as_bytes(std::span(&header, 1)));
  for (std::vector<StoredToken> block; !tokens.empty(); tokens = tokens.subspan(block.size())) {
    block.clear();
    for (const Token token : tokens.first(std::min(block_tokens, tokens.size()))) {
      if (!std::in_range<StoredToken>(token)) {
        fail(ErrorCode::unsupported,
             "{}: token {} does not fit a token file's 16 bits. Train on the text itself", file.string(),
             token);
      }
      block.push_back(static_cast<StoredToken>(token));
    }
    writer.write(std::as_bytes(std::span(block)));
  }
  writer.commit();
}

}  // namespace finetune
