#include "text/byte_fallback.hpp"

#include <charconv>

namespace finetune {
namespace {

std::size_t joint(char before, char after) {
  return std::size_t{static_cast<unsigned char>(before)} << 8 | static_cast<unsigned char>(after);
}

}  // namespace

std::string byte_piece(int byte) { return fmt::format("<0x{:02X}>", byte); }

std::string bytes_of_piece(const std::string& spelling) {
  if (unsigned char byte = 0; spelling.size() == 6 && spelling.starts_with("<0x")) {
    std::from_chars(&spelling[3], &spelling[5], byte, 16);
    if (spelling == byte_piece(byte)) return {static_cast<char>(byte)};
  }
  return replace_all(spelling, space_mark, " ");
}

JointFinder::JointFinder(const Vocabulary& vocabulary) {
  const std::vector<std::string>& bytes = vocabulary.bytes_of_token;
  for (const auto& [left, right, merged] : vocabulary.merges) {
    if (bytes[left].empty() || bytes[right].empty()) continue;  // no text gives an empty token
    if (bytes[merged] != bytes[left] + bytes[right]) {          // a merge with a byte's own spelling
      joined_.set();
      break;
    }
    joined_.set(joint(bytes[left].back(), bytes[right].front()));
  }
  for (int before = 0; before < 256 && vocabulary.rules.splits_at_spaces; ++before)
    joined_.reset(joint(static_cast<char>(before), ' '));
}

void JointFinder::for_each_word(std::string_view text,
                                const std::function<void(std::string_view)>& visit) const {
  std::size_t start = 0;
  for (std::size_t at = 1; at <= text.size(); ++at) {
    if (at < text.size() && (continues_character(text[at]) || joined_[joint(text[at - 1], text[at])]))
      continue;
    visit(text.substr(start, at - start));
    start = at;
  }
}

}  // namespace finetune
