// Tokens cut into sequences: those to train on, in a seeded order, and the end of the data, held out.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "model/model.hpp"
#include "train/settings.hpp"

namespace gpt2 {

class Batches {
 public:
  // `tokens` must outlive this. `source` names them in errors.
  Batches(std::span<const Token> tokens, const Settings& settings, std::string_view source);

  // The batch that follows `position` sequences of the run, valid until the next call. It depends on nothing
  // else, so that one number is all that a checkpoint needs.
  Batch at(Index position);

  Index sequences_per_epoch() const { return std::ssize(order_); }

  // Empty, or one input and then the targets, on none of which the model trains.
  std::span<const Token> validation() const { return validation_; }

 private:
  Index sequence_at(Index position);

  Settings settings_;
  std::span<const Token> training_;
  std::span<const Token> validation_;
  Index epoch_ = -1;
  std::vector<Index> order_;  // of that epoch's sequences
  std::vector<Token> inputs_;
  std::vector<Token> targets_;
};

// The mean loss on every token but the first, in sequences that do not overlap. Before each batch, `proceed`
// gets the count of targets done; if it says no, the result is empty.
std::optional<double> mean_loss(Model& model, std::span<const Token> tokens, Index batch, Index context,
                                const std::function<bool(Index)>& proceed);

}  // namespace gpt2
