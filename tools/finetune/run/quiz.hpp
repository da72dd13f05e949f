// A model's own answers to held-out questions. A lower loss does not tell whether it can do the job.
#pragma once

#include "run/model_flags.hpp"
#include "train/batches.hpp"

namespace finetune {

// An example up to its last answer.
struct Question {
  std::vector<Token> prompt;
  std::string text;  // the end of the prompt, for people to read
  std::string expected;
  Index expected_tokens = 0;
};

struct GivenAnswer {
  std::string text;
  bool matches = false;  // but for white space at its ends; and it stopped there
};

class Quiz {
 public:
  // The model must outlive it.
  Quiz(const ModelText& model, const Dataset& data, const Sequences& examples);

  const std::vector<Question>& questions() const { return questions_; }

  // The likeliest, for each question in turn. `label` names the model in the progress.
  std::vector<GivenAnswer> answers(const Parameters& weights, const Parameters* adapter,
                                   const Backends& backends, std::string_view label) const;

 private:
  Question question_in(const Example& example) const;

  const Tokenizer& tokenizer_;
  std::vector<Token> end_tokens_;
  std::vector<Question> questions_;
};

struct QuizResults {
  std::vector<Question> questions;
  std::vector<GivenAnswer> before;  // or none, if there is no model from before the tuning
  std::vector<GivenAnswer> after;
};

}  // namespace finetune
