// Reads UTF-8 text a piece at a time, so that a large file of documents is never in memory whole.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "xdna_gemm/file.hpp"

namespace finetune {

struct TextPiece {
  std::string_view text;  // valid UTF-8, with no byte order mark, and "\n" for every line end
  std::uint64_t first_line;
  std::uint64_t offset_bytes;  // in the text as cleaned
  bool continues = false;      // the piece before it was cut short
};

struct TextCuts {
  std::string_view after;  // a piece ends with each of these; if it is empty, the file is one piece
  // A long piece is also cut short, where is_word_break() holds.
  bool between_words = false;
};

// The last piece may be empty.
void for_each_piece(const xdna_gemm::InputFile& file, const TextCuts& cuts,
                    const std::function<void(const TextPiece&)>& visit);

}  // namespace finetune
