// One step of training, in two halves. Between them the weights are known to give a finite loss, which makes
// that the moment to save them.
#pragma once

#include <functional>
#include <stdexcept>
#include <vector>

#include "model/adamw.hpp"
#include "model/model.hpp"
#include "train/batches.hpp"

namespace gpt2 {

struct StepRecord {
  float loss = 0;  // before the update
  float learning_rate = 0;
  float milliseconds = 0;
};

// All that changes as a run goes on.
struct TrainingState {
  explicit TrainingState(Parameters initial) : weights(std::move(initial)) {}

  Index steps_done() const { return std::ssize(history); }

  Parameters weights;
  Parameters first_moments{weights.config()};
  Parameters second_moments{weights.config()};
  Index data_position = 0;  // sequences trained on
  std::vector<StepRecord> history;
};

// A loss or a weight is no longer finite, so the state must not be saved.
struct Diverged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Trainer {
 public:
  Trainer(TrainingState& state, Batches& batches, const Settings& settings,
          const xdna_gemm::Context& context);

  // The state, the gradients and the activations.
  static double memory_bytes(const Config& config, const Settings& settings);

  // Leaves the state as it was. Asks `proceed` before each pass, and returns false if it says no.
  bool compute_gradients(const std::function<bool()>& proceed);

  // Completes the step.
  StepRecord update();

  // Throws Diverged unless `loss` is finite.
  void check_loss(double loss) const;

  Model& model() { return model_; }

 private:
  bool update_weights(const AdamWStep& step);

  TrainingState& state_;
  Batches& batches_;
  Settings settings_;
  xdna_gemm::Context context_;
  std::vector<xdna_gemm::KeptMatrix> kept_;
  std::vector<MatrixView<float>> bands_;  // of the weights
  Model model_;
  Parameters gradients_;
  double loss_ = 0;
  double gradient_milliseconds_ = 0;
};

}  // namespace gpt2
