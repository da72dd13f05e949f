#include "text/text_file.hpp"

#include <algorithm>
#include <string>

#include "common.hpp"
#include "text/unicode.hpp"

namespace finetune {
namespace {

using xdna_gemm::InputFile;

constexpr std::uint64_t block_bytes = 1 << 16;

std::uint64_t line_ends(std::string_view text) { return std::ranges::count(text, '\n'); }

// Where the text starts.
std::uint64_t skip_byte_order_mark(const InputFile& file) {
  const std::string start = file.read(0, std::min<std::uint64_t>(3, file.size_bytes()));
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    fail(ErrorCode::bad_file,
         "{}, line 1: found UTF-16, expected UTF-8. Save it as UTF-8, or convert it with `iconv -f UTF-16 -t "
         "UTF-8`",
         file.path().string());
  }
  return start == "\xef\xbb\xbf" ? start.size() : 0;
}

void check_is_text(const InputFile& file, const TextPiece& piece) {
  const auto line_of = [&](std::size_t offset) {
    return piece.first_line + line_ends(piece.text.substr(0, offset));
  };
  if (const std::size_t offset = piece.text.find('\0'); offset != std::string_view::npos) {
    fail(ErrorCode::bad_file,
         "{}, line {}: found a zero byte, as in UTF-16 or a compressed or binary file, expected UTF-8 text. "
         "Unpack it or save it as UTF-8",
         file.path().string(), line_of(offset));
  }
  if (const auto offset = find_invalid_utf8(piece.text)) {
    fail(ErrorCode::bad_file,
         "{}, line {}: byte {:#04x} is not UTF-8. Save the file as UTF-8, or convert it from its encoding, "
         "as in `iconv -f WINDOWS-1252 -t UTF-8`",
         file.path().string(), line_of(*offset), static_cast<unsigned char>(piece.text[*offset]));
  }
}

}  // namespace

void for_each_piece(const InputFile& file, const TextCuts& cuts,
                    const std::function<void(const TextPiece&)>& visit) {
  std::string text;
  TextPiece piece{.first_line = 1, .offset_bytes = 0};
  const auto finish_piece = [&](bool cut_short = false) {
    piece.text = text;
    check_is_text(file, piece);
    visit(piece);
    piece.first_line += line_ends(text);
    piece.offset_bytes += text.size();
    piece.continues = cut_short;
    text.clear();
  };

  char previous = 0;
  for (std::uint64_t offset = skip_byte_order_mark(file); offset < file.size_bytes(); offset += block_bytes) {
    for (const char byte : file.read(offset, std::min(block_bytes, file.size_bytes() - offset))) {
      if (std::exchange(previous, byte) == '\r' && byte == '\n') continue;
      const bool is_long = cuts.between_words && text.size() >= block_bytes;
      if (is_long && is_word_break(text.back(), byte)) finish_piece(true);
      text += byte == '\r' ? '\n' : byte;
      const bool ends_piece =
          !cuts.after.empty() && text.back() == cuts.after.back() && text.ends_with(cuts.after);
      if (ends_piece || byte == '\0') finish_piece();  // a binary file is refused without reading on
    }
  }
  finish_piece();
}

}  // namespace finetune
