#include "train/trainer.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "model/loops.hpp"
#include "train/stopwatch.hpp"

namespace finetune {

namespace {

Keeps keeps_of(const Settings& settings) {
  return settings.recompute ? Keeps::block_inputs : Keeps::everything;
}

}  // namespace

Trainer::Trainer(TrainingState& state, Batches& batches, const Settings& settings, const Backends& backends,
                 const Parameters* frozen)
    : state_(state),
      batches_(batches),
      settings_(settings),
      context_(backends.main),
      model_(frozen != nullptr ? *frozen : state.weights, backends,
             frozen != nullptr ? &state.weights : nullptr, keeps_of(settings)),
      gradients_(state.weights.layout()) {
  model_.keep_weights();
  for (const MatrixView<float>& matrix : state.weights.matrices()) {
    // Transposed, 64 rows fill whole cache lines of bf16.
    const Index band_rows = frozen != nullptr ? matrix.rows : 64;
    for (Index row = 0; row < matrix.rows; row += band_rows)
      bands_.push_back(matrix.block(row, 0, std::min(band_rows, matrix.rows - row), matrix.cols));
  }
}

double Trainer::memory_bytes(const Layout& trained, const Settings& settings, PassSize training,
                             PassSize validation) {
  // A validation works in training's memory, and makes it grow if that is too small.
  validation.grow_to(training);
  return (settings.keep_best ? 5 : 4) * Parameters::count(trained).bytes() +
         Model::activation_bytes(trained, training, keeps_of(settings)) +
         Model::activation_bytes(trained, validation, Keeps::nothing) -
         Model::activation_bytes(trained, training, Keeps::nothing);
}

// Each scored token of the step has the same weight, however they fall into passes.
bool Trainer::compute_gradients(const std::function<bool()>& proceed) {
  const Stopwatch watch;
  const auto batch_of = [&](Index pass) {
    return batches_.at(state_.data_position + pass * settings_.batch);
  };
  Index scored = 0;
  for (Index pass = 0; pass < settings_.accumulate; ++pass) scored += batch_of(pass).scored_count();
  loss_ = 0;
  step_tokens_ = 0;
  for (Index pass = 0; pass < settings_.accumulate; ++pass) {
    if (!proceed()) return false;
    const Batch batch = batch_of(pass);
    const double divisor = static_cast<double>(scored) / static_cast<double>(batch.scored_count());
    loss_ += model_.backward(batch, gradients_, 1 / static_cast<float>(divisor), pass > 0) / divisor;
    step_tokens_ += std::ssize(batch.inputs);
  }
  check_loss(loss_);
  gradient_milliseconds_ = watch.milliseconds();
  return true;
}

StepRecord Trainer::update() {
  const Stopwatch watch;
  const Index number = state_.steps_done() + 1;
  AdamWStep step{.number = number,
                 .learning_rate = settings_.learning_rate_at(number),
                 .weight_decay = settings_.weight_decay};
  bool finite = false;
  model_.profile().time(Phase::optimiser, [&] {
    if (settings_.clip) {
      constexpr double epsilon = 1e-6;  // as in PyTorch's clip_grad_norm_
      step.gradient_scale =
          std::min(1.0, *settings_.clip / (l2_norm(gradients_.values(), context_.threads()) + epsilon));
    }
    finite = update_weights(step);
  });
  if (!finite) throw Diverged(fmt::format("step {} left weights that are not finite", number));
  state_.data_position += settings_.accumulate * settings_.batch;
  return state_.history.emplace_back(
      StepRecord{static_cast<float>(loss_), static_cast<float>(step.learning_rate),
                 static_cast<float>(gradient_milliseconds_ + watch.milliseconds())});
}

// The NPU's copies of a band are made while it is in the cache.
bool Trainer::update_weights(const AdamWStep& step) {
  std::atomic<bool> finite = true;
  parallel_for(std::ssize(bands_), context_.threads(), [&](Index i) {
    const MatrixView<float> band = bands_[i];
    const auto of = [&](Parameters& all) {
      return all.values().subspan(band.data - state_.weights.values().data(), band.rows * band.cols);
    };
    if (!adamw_update(of(state_.weights), of(gradients_), of(state_.first_moments), of(state_.second_moments),
                      step))
      finite = false;
    context_.refresh(band);
  });
  return finite;
}

void Trainer::record_validation(double loss) {
  check_loss(loss);
  state_.validation_losses[state_.steps_done()] = static_cast<float>(loss);
  if (!settings_.keep_best || state_.best_step() != state_.steps_done()) return;
  Parameters& best =
      state_.best_weights ? *state_.best_weights : state_.best_weights.emplace(state_.weights.layout());
  std::ranges::copy(state_.weights.values(), best.values().begin());
}

void Trainer::check_next_loss() { check_loss(model_.loss(batches_.at(state_.data_position, 1))); }

void Trainer::check_loss(double loss) const {
  if (!std::isfinite(loss))
    throw Diverged(fmt::format("the loss is {} after {} steps", loss, state_.steps_done()));
}

}  // namespace finetune
