// One step of training, in two halves. Between them the weights are known to give a finite loss, which makes
// that the moment to save them.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

#include "model/adamw.hpp"
#include "model/model.hpp"
#include "train/batches.hpp"
#include "train/passes.hpp"

namespace finetune {

struct StepRecord {
  float loss = 0;  // before the update
  float learning_rate = 0;
  float milliseconds = 0;
};

using ValidationLosses = std::map<Index, float>;  // by the steps done

// All that changes as a run goes on.
struct TrainingState {
  explicit TrainingState(Parameters initial) : weights(std::move(initial)) {}

  Index steps_done() const { return std::ssize(history); }

  // The first of those with the least validation loss. It is 0 if none has improved on the start.
  Index best_step() const {
    const auto best = std::ranges::min_element(validation_losses, {}, &ValidationLosses::value_type::second);
    return best == validation_losses.end() ? 0 : best->first;
  }

  Parameters weights;  // those that are trained: the model's, or its adapter's
  Parameters first_moments{weights.layout()};
  Parameters second_moments{weights.layout()};
  Index data_position = 0;  // sequences trained on
  std::vector<StepRecord> history;
  ValidationLosses validation_losses;
  std::optional<Parameters> best_weights;  // with --keep-best
};

// A loss or a weight is no longer finite, so the state must not be saved.
struct Diverged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Trainer {
 public:
  // With `frozen` weights, those of the state are their adapter's.
  Trainer(TrainingState& state, Batches& batches, const Settings& settings, const Backends& backends,
          const Parameters* frozen = nullptr);

  // The state, the gradients and the activations, for a run and for validations up to that size.
  static double memory_bytes(const Layout& trained, const Settings& settings, Batches& batches,
                             PassSize validation, const xdna_gemm::Context& context);

  // Leaves the state as it was. Asks `proceed` before each round of passes, and returns false if it says no.
  bool compute_gradients(const std::function<bool()>& proceed);

  // Completes the step.
  StepRecord update();

  // Throws Diverged unless the next sequence has a finite loss.
  void check_next_loss();

  // Of the weights as they are now.
  void record_validation(double loss);

  Index step_tokens() const { return step_tokens_; }  // in the latest step, scored or not
  Model& model() { return lanes_.front().model; }
  const Parameters& gradients() const { return lanes_.front().gradients; }  // of the latest step

 private:
  // What a pass works in. Two that run out of phase share only the weights and the NPU's copies of them, so
  // no sum depends on how their turns fall.
  struct Lane {
    Lane(const Parameters& trained, const Parameters* frozen, const Backends& backends, Keeps keeps)
        : model(frozen != nullptr ? *frozen : trained, backends, frozen != nullptr ? &trained : nullptr,
                keeps),
          gradients(trained.layout()) {}

    Model model;
    Parameters gradients;
    bool has_gradients = false;  // of this step
  };

  void add_lane();
  void run_round(std::span<const Batch> passes, Index scored_in_step);
  void merge_lanes();
  std::span<float> band_of(Parameters& all, Index band) const;
  void check_loss(double loss) const;
  bool update_weights(const AdamWStep& step);

  TrainingState& state_;
  Batches& batches_;
  Settings settings_;
  Backends backends_;
  const Parameters* frozen_;
  PassPlanner planner_;
  Index least_room_;                      // tokens that any round may have
  std::vector<MatrixView<float>> bands_;  // of the weights
  std::deque<Lane> lanes_;                // the second is made when it is first needed
  Index step_tokens_ = 0;
  double loss_ = 0;
  double gradient_milliseconds_ = 0;
};

}  // namespace finetune
