#include "text/added_tokens.hpp"

#include <algorithm>
#include <span>

namespace finetune {

AddedTokenFinder::AddedTokenFinder(const Vocabulary& vocabulary, bool normalized)
    : skips_special_(vocabulary.splits_special) {
  for (AddedToken token : vocabulary.added) {
    if (token.normalized != normalized) continue;
    if (normalized) token.text = vocabulary.rules.normalised(token.text);
    by_first_byte_[static_cast<unsigned char>(token.text[0])].push_back(token);
  }
  for (std::vector<AddedToken>& tokens : by_first_byte_) std::ranges::sort(tokens, {}, &AddedToken::text);
}

// As in Hugging Face, a token is still found in white space that the one before it took.
void AddedTokenFinder::split(std::string_view text, std::vector<Token>& tokens,
                             const std::function<void(std::string_view)>& encode_rest) const {
  std::size_t done = 0;
  std::size_t spaces_end = 0;  // so that no run of white space is measured twice
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* const added = match(text.substr(at));
    const std::size_t start = std::exchange(at, at + (added == nullptr ? 1 : added->text.size()));
    if (added == nullptr || (added->special && skips_special_)) continue;
    std::string_view before = text.substr(done, std::max(start, done) - done);
    if (added->strips_left) before.remove_suffix(trailing_space_bytes(before));
    if (!before.empty()) encode_rest(before);
    tokens.push_back(added->token);
    if (added->strips_right && spaces_end < at) spaces_end = at + leading_space_bytes(text.substr(at));
    done = added->strips_right ? spaces_end : at;
  }
  if (done < text.size()) encode_rest(text.substr(done));
}

// Gemma has thousands that start alike, so each byte narrows them down.
const AddedToken* AddedTokenFinder::match(std::string_view text) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> left = by_first_byte_[static_cast<unsigned char>(text[0])];
  for (std::size_t size = 1; !left.empty(); ++size) {
    for (; !left.empty() && left.front().text.size() == size; left = left.subspan(1)) longest = &left.front();
    if (size == text.size()) break;
    const auto next_byte = [&](const AddedToken& token) {
      return static_cast<unsigned char>(token.text[size]);
    };
    left = std::ranges::equal_range(left, static_cast<unsigned char>(text[size]), {}, next_byte);
  }
  return longest;
}

}  // namespace finetune
