// Text from a model, a token at a time.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "model/parameters.hpp"
#include "text/tokenizer.hpp"
#include "train/random.hpp"
#include "xdna_gemm/context.hpp"

namespace gpt2 {

struct Sampling {
  Index tokens = 100;        // at most
  double temperature = 0.8;  // 0 takes the likeliest token
  Index top_k = 40;          // 0 keeps every token
  std::uint64_t seed = 0;
};

Token sample_token(std::span<const float> logits, const Sampling& sampling, Random& random);

// An empty prompt starts a new document. Throws if the model cannot take it.
std::vector<Token> encode_prompt(std::string_view prompt, const Tokenizer& tokenizer, const Config& config);

// Throws, naming `source`, if the model has no embedding for one of the tokens.
void check_vocabulary(std::span<const Token> tokens, const Config& config, std::string_view source);

// Gives `take` each token that follows the prompt, until the document ends or the count is reached. When the
// model's positions are full, it goes on from their later half.
void generate(const Parameters& weights, const xdna_gemm::Context& context, const Tokenizer& tokenizer,
              std::span<const Token> prompt, const Sampling& sampling,
              const std::function<void(Token)>& take);

}  // namespace gpt2
