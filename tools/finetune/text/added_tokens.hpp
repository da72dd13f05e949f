// Finds added tokens in a text: the leftmost, and of those the longest.
#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

#include "text/vocabulary.hpp"

namespace finetune {

class AddedTokenFinder {
 public:
  // For those that are looked for in normalised text, or for the others.
  AddedTokenFinder(const Vocabulary& vocabulary, bool normalized);

  // Appends the added tokens, and hands each stretch between them that is not empty to `encode_rest`.
  void split(std::string_view text, std::vector<Token>& tokens,
             const std::function<void(std::string_view)>& encode_rest) const;

 private:
  const AddedToken* match(std::string_view text) const;

  bool skips_special_;
  std::array<std::vector<AddedToken>, 256> by_first_byte_;  // sorted
};

}  // namespace finetune
