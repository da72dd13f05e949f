#include "run/quiz.hpp"

#include <algorithm>

#include "run/console.hpp"
#include "text/unicode.hpp"
#include "train/sampling.hpp"

namespace finetune {
namespace {

// The last message, which most templates close with the answer's end token; or else all of the prompt.
std::string last_message(std::span<const Token> prompt, Token end_of_turn, const Tokenizer& tokenizer) {
  const auto is_special = [&](Token token) { return tokenizer.is_special(token); };
  const auto last = std::find(prompt.rbegin(), prompt.rend(), end_of_turn);
  const bool is_closed = last != prompt.rend() && is_special(end_of_turn);
  if (is_closed)
    prompt = std::span(std::find_if(last + 1, prompt.rend(), is_special).base(), (last + 1).base());
  const std::string text = tokenizer.decode(prompt);
  return std::string(stripped(text.starts_with("user\n") ? text.substr(5) : text));
}

}  // namespace

Quiz::Quiz(const ModelText& model, const Dataset& data, const Sequences& examples)
    : tokenizer_(model.tokenizer), end_tokens_(model.end_tokens(data.end_tokens)) {
  for (Index i = 0; i < examples.size(); ++i) questions_.push_back(question_in(examples.example(i)));
}

Question Quiz::question_in(const Example& example) const {
  const auto& [tokens, scored] = example;
  const auto last = std::find(scored.rbegin(), scored.rend(), true);
  const Index end = scored.rend() - last;
  const Index begin = std::max<Index>(1, scored.rend() - std::find(last, scored.rend(), false));
  const std::span<const Token> prompt = std::span(tokens).first(begin);
  std::span<const Token> answer = std::span(tokens).subspan(begin, end - begin);
  answer = {answer.begin(), std::ranges::find_first_of(answer, end_tokens_)};
  return {{prompt.begin(), prompt.end()},
          last_message(prompt, tokens[end - 1], tokenizer_),
          std::string(stripped(tokenizer_.decode(answer))),
          std::ssize(answer)};
}

std::vector<GivenAnswer> Quiz::answers(const Parameters& weights, const Parameters* adapter,
                                       const Backends& backends, std::string_view label) const {
  constexpr Index spare_tokens = 32;  // a longer answer is a miss, and this much shows why
  Decoder decoder(weights, backends, adapter);
  ProgressLine progress;
  std::vector<GivenAnswer> given;
  for (const Question& question : questions_) {
    progress.show(fmt::format("answering {}: {}/{}", label, given.size() + 1, questions_.size()));
    std::vector<Token> tokens;
    const bool stopped =
        generate(decoder, tokenizer_, question.prompt, end_tokens_,
                 {.tokens = question.expected_tokens + spare_tokens, .temperature = 0}, [&](Token token) {
                   tokens.push_back(token);
                   return true;
                 });
    const std::string text(stripped(tokenizer_.decode(tokens)));
    given.push_back({stopped ? text : text + "…", stopped && text == question.expected});
  }
  return given;
}

}  // namespace finetune
