// Text from a model, a token at a time.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "model/decoder.hpp"
#include "random.hpp"
#include "text/tokenizer.hpp"

namespace finetune {

struct Sampling {
  Index tokens = 100;        // at most
  double temperature = 0.8;  // 0 takes the likeliest token
  Index top_k = 40;          // 0 keeps every token
  std::uint64_t seed = 0;
  double top_p = 1;  // of those, the fewest that have this much of the probability
};

// Throws, naming the option, for a value out of range.
void check_sampling(const Sampling& sampling);

Token sample_token(std::span<const float> logits, const Sampling& sampling, Random& random);

// An empty prompt starts a new document.
std::vector<Token> encode_prompt(std::string_view prompt, const Tokenizer& tokenizer);

// Throws if the model cannot take it.
void check_prompt(std::span<const Token> prompt, const Config& config);

// Throws, naming `source`, if the model has no embedding for one of the tokens.
void check_vocabulary(std::span<const Token> tokens, const Config& config, std::string_view source);

// Gives `take` each token that follows the prompt, until it says no, one of `end_tokens` comes or the count
// is reached. When the model's positions are full, it goes on from their later half. What the decoder has
// already read of the prompt is not read again. Returns whether an end token came.
bool generate(Decoder& decoder, const Tokenizer& tokenizer, std::span<const Token> prompt,
              std::span<const Token> end_tokens, const Sampling& sampling,
              const std::function<bool(Token)>& take);

}  // namespace finetune
