// BPE in SentencePiece's style, which merges characters, and spells in bytes those that it lacks.
#pragma once

#include <bitset>
#include <functional>
#include <string>
#include <string_view>

#include "text/vocabulary.hpp"

namespace finetune {

std::string byte_piece(int byte);                         // such as <0x0A>
std::string bytes_of_piece(const std::string& spelling);  // that byte, or else the text with spaces for marks

// Such a tokenizer has no pattern of words: it merges a whole text. Cutting it between bytes that no merge
// joins gives the same tokens, in the time and memory of short words.
class JointFinder {
 public:
  explicit JointFinder(const Vocabulary& vocabulary);

  // The text has spaces for marks.
  void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit) const;

 private:
  std::bitset<1 << 16> joined_;  // by a pair of bytes
};

}  // namespace finetune
