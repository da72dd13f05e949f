// Data cut into sequences: those to train on, in a seeded order, and those that are held out.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "model/model.hpp"
#include "text/dataset.hpp"
#include "train/settings.hpp"

namespace finetune {

// A part of a data set, which must outlive it: some of its examples, or a stretch of its documents in pieces
// of `context` targets, of which the last may be shorter.
class Sequences {
 public:
  Sequences() = default;
  Sequences(const Dataset& data, Stretch part, Index context)
      : data_(&data), part_(part), context_(context) {}

  // With at most so many targets, or the examples that hold them.
  static Sequences first_of(const Dataset& data, Index context, std::optional<Index> targets = std::nullopt);

  Index size() const;
  Index length(Index sequence) const { return tokens_of(sequence).size() - 1; }
  bool vary_in_length() const { return data_->has_examples(); }
  Index scored_count() const;
  PassSize size_of(Index sequence) const;
  PassSize largest_pass(Index batch) const;  // of mean_loss()
  Example example(Index sequence) const;
  void add_to(Batch& batch, Index sequence) const;

  // The mean loss of the scored tokens. Before each batch, `proceed` gets the count of those done; if it says
  // no, the result is empty.
  std::optional<double> mean_loss(Model& model, Index batch, const std::function<bool(Index)>& proceed) const;

 private:
  Stretch tokens_of(Index sequence) const;

  const Dataset* data_ = nullptr;
  Stretch part_;  // of the examples, or of the targets
  Index context_ = 1;
};

class Batches {
 public:
  // `data` must outlive this. `source` names it in errors.
  Batches(const Dataset& data, const Settings& settings, std::string_view source);

  // Those of training() that follow `position` sequences of the run. They depend on nothing else, so that one
  // number is all that a checkpoint needs.
  std::vector<Index> sequences_at(Index position, Index count);
  Batch at(Index position, std::optional<Index> sequences = std::nullopt);

  // Of a run of so many steps. Of a very long one it sees the first million sequences, or the first epoch.
  PassSize largest_pass(Index steps);

  Index sequences_per_epoch() const { return std::ssize(order_); }

  const Sequences& training() const { return training_; }

  // The end of the data, on which the model does not train. It may be empty.
  const Sequences& validation() const { return validation_; }

 private:
  void cut_documents(const Dataset& data, std::string_view source);
  void cut_examples(const Dataset& data, std::string_view source);
  Index sequence_at(Index position);

  Settings settings_;
  Sequences training_;
  Sequences validation_;
  Index epoch_ = -1;
  std::vector<Index> order_;  // of that epoch's sequences
};

}  // namespace finetune
