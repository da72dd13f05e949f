// The text that a run shows from before and after its training.
#pragma once

#include "run/train_plan.hpp"

namespace finetune {

class Samples {
 public:
  // With examples, --prompt is a question, and by default they answer one of the data's.
  Samples(const TrainCommand& command, const TrainPlan& plan);

  // Prints it too. Empty without --sample-tokens.
  std::optional<std::string> take(const Parameters& weights, const Parameters* adapter,
                                  std::string_view when);

 private:
  const TrainCommand& command_;
  const TrainPlan& plan_;
  std::vector<Token> prompt_;
  std::string unshown_question_;
};

}  // namespace finetune
