// A tokenizer's files spell each byte as a visible character: Latin-1's own, or else the next from U+0100 on.
#pragma once

#include <array>
#include <string>
#include <unordered_map>

namespace finetune {

class ByteAlphabet {
 public:
  ByteAlphabet();

  const std::string& spelling_of(int byte) const { return spellings_[byte]; }

  // A spelling with a character from outside the alphabet stands for itself.
  std::string bytes_of(const std::string& spelling) const;

 private:
  std::array<std::string, 256> spellings_;  // in UTF-8
  std::unordered_map<std::string, char> byte_of_spelling_;
};

}  // namespace finetune
