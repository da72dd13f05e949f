#include "train/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace finetune {

void check_sampling(const Sampling& sampling) {
  if (sampling.temperature < 0 || !std::isfinite(sampling.temperature))
    fail(ErrorCode::invalid_argument, "--temperature is {}, but must be finite and at least 0",
         sampling.temperature);
  if (!(sampling.top_p > 0 && sampling.top_p <= 1))
    fail(ErrorCode::invalid_argument, "--top-p is {}, but must be above 0 and at most 1", sampling.top_p);
}

Token sample_token(std::span<const float> logits, const Sampling& sampling, Random& random) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    fail(ErrorCode::bad_file, "the model's logits are not finite: its weights are damaged");
  }
  const auto likeliest = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (sampling.temperature == 0) return likeliest;

  std::vector<Token> candidates(logits.size());
  std::iota(candidates.begin(), candidates.end(), 0);
  const Index most = sampling.top_k > 0 ? std::min(sampling.top_k, std::ssize(logits)) : std::ssize(logits);
  if (most < std::ssize(logits) || sampling.top_p < 1) {
    std::ranges::partial_sort(candidates, candidates.begin() + most, {},
                              [&](Token token) { return std::pair(-logits[token], token); });
    candidates.resize(most);
  }
  std::vector<double> cumulative;
  cumulative.reserve(candidates.size());
  double total = 0;
  for (const Token token : candidates) {
    total += std::exp((logits[token] - logits[likeliest]) / sampling.temperature);
    cumulative.push_back(total);
  }
  if (sampling.top_p < 1) {
    cumulative.erase(std::ranges::lower_bound(cumulative, sampling.top_p * total) + 1, cumulative.end());
    total = cumulative.back();
  }
  const auto chosen = std::upper_bound(cumulative.begin(), cumulative.end() - 1, random.uniform() * total);
  return candidates[chosen - cumulative.begin()];
}

std::vector<Token> encode_prompt(std::string_view prompt, const Tokenizer& tokenizer) {
  std::vector<Token> tokens = tokenizer.encode(prompt);
  const std::optional<Token> begin = tokenizer.begin_of_text();
  if (tokens.empty() || (begin && tokens.front() != *begin))
    tokens.insert(tokens.begin(), begin.value_or(tokenizer.end_of_text()));
  return tokens;
}

void check_prompt(std::span<const Token> prompt, const Config& config) {
  if (std::ssize(prompt) > config.positions) {
    fail(ErrorCode::invalid_argument,
         "the prompt has {} tokens, but the model's n_positions is {}: shorten it", prompt.size(),
         config.positions);
  }
  check_vocabulary(prompt, config, "the prompt");
}

void check_vocabulary(std::span<const Token> tokens, const Config& config, std::string_view source) {
  const auto stranger = std::ranges::find_if(tokens, [&](Token token) { return token >= config.vocabulary; });
  if (stranger == tokens.end()) return;
  fail(ErrorCode::bad_file,
       "{} has token {}, but the model's vocab_size is {}: the tokenizer is another model's", source,
       *stranger, config.vocabulary);
}

bool generate(Decoder& decoder, const Tokenizer& tokenizer, std::span<const Token> prompt,
              std::span<const Token> end_tokens, const Sampling& sampling,
              const std::function<bool(Token)>& take) {
  const Config& config = decoder.config();
  const Index spellable = std::min(config.vocabulary, tokenizer.size());
  decoder.rewind_for(prompt);
  Random random(sampling.seed);
  std::vector<Token> window(prompt.begin(), prompt.end());
  for (Index count = 0; count < sampling.tokens; ++count) {
    if (std::ssize(window) > config.positions) {
      window.erase(window.begin(), window.end() - (config.positions + 1) / 2);
      decoder.rewind_for(window);
    }
    const std::span<const float> logits = decoder.feed(std::span(window).subspan(decoder.length()));
    const Token token = sample_token(logits.first(spellable), sampling, random);
    if (std::ranges::count(end_tokens, token) > 0) return true;
    window.push_back(token);
    if (!take(token)) break;
  }
  return false;
}

}  // namespace finetune
