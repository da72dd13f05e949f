#include "train/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/decoder.hpp"

namespace gpt2 {

Token sample_token(std::span<const float> logits, const Sampling& sampling, Random& random) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    fail(ErrorCode::bad_file, "the model's logits are not finite: its weights are damaged");
  }
  const auto likeliest = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (sampling.temperature == 0) return likeliest;

  std::vector<Token> candidates(logits.size());
  std::iota(candidates.begin(), candidates.end(), 0);
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(logits)) {
    std::ranges::partial_sort(candidates, candidates.begin() + sampling.top_k, {},
                              [&](Token token) { return std::pair(-logits[token], token); });
    candidates.resize(sampling.top_k);
  }
  std::vector<double> cumulative;
  cumulative.reserve(candidates.size());
  double total = 0;
  for (const Token token : candidates) {
    total += std::exp((logits[token] - logits[likeliest]) / sampling.temperature);
    cumulative.push_back(total);
  }
  const auto chosen = std::upper_bound(cumulative.begin(), cumulative.end() - 1, random.uniform() * total);
  return candidates[chosen - cumulative.begin()];
}

std::vector<Token> encode_prompt(std::string_view prompt, const Tokenizer& tokenizer, const Config& config) {
  const std::vector<Token> tokens =
      prompt.empty() ? std::vector{tokenizer.end_of_text()} : tokenizer.encode(prompt);
  if (std::ssize(tokens) > config.positions) {
    fail(ErrorCode::invalid_argument,
         "the prompt has {} tokens, but the model's n_positions is {}: shorten it", tokens.size(),
         config.positions);
  }
  check_vocabulary(tokens, config, "the prompt");
  return tokens;
}

void check_vocabulary(std::span<const Token> tokens, const Config& config, std::string_view source) {
  const auto stranger = std::ranges::find_if(tokens, [&](Token token) { return token >= config.vocabulary; });
  if (stranger == tokens.end()) return;
  fail(ErrorCode::bad_file,
       "{} has token {}, but the model's vocab_size is {}: the tokenizer is another model's", source,
       *stranger, config.vocabulary);
}

void generate(const Parameters& weights, const xdna_gemm::Context& context, const Tokenizer& tokenizer,
              std::span<const Token> prompt, const Sampling& sampling,
              const std::function<void(Token)>& take) {
  const Config& config = weights.config();
  const Index spellable = std::min(config.vocabulary, tokenizer.size());
  Decoder decoder(weights, context);
  Random random(sampling.seed);
  std::vector<Token> window(prompt.begin(), prompt.end());
  for (Index count = 0; count < sampling.tokens; ++count) {
    if (std::ssize(window) > config.positions) {
      window.erase(window.begin(), window.end() - (config.positions + 1) / 2);
      decoder.reset();
    }
    const std::span<const float> logits = decoder.feed(std::span(window).subspan(decoder.length()));
    const Token token = sample_token(logits.first(spellable), sampling, random);
    if (token == tokenizer.end_of_text()) return;
    window.push_back(token);
    take(token);
  }
}

}  // namespace gpt2
