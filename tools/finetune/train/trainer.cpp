#include "train/trainer.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "model/loops.hpp"
#include "train/memory.hpp"
#include "train/stopwatch.hpp"

namespace gpt2 {

Trainer::Trainer(TrainingState& state, Batches& batches, const Settings& settings,
                 const xdna_gemm::Context& context)
    : state_(state),
      batches_(batches),
      settings_(settings),
      context_(context),
      model_(state.weights, context),
      gradients_(state.weights.config()) {
  for (const MatrixView<float>& matrix : state.weights.matrices()) {
    if (matrix.rows > 1) kept_.push_back(context.keep(matrix));
    constexpr Index band_rows = 64;  // transposed, they fill whole cache lines of bf16
    for (Index row = 0; row < matrix.rows; row += band_rows)
      bands_.push_back(matrix.block(row, 0, std::min(band_rows, matrix.rows - row), matrix.cols));
  }
}

double Trainer::memory_bytes(const Config& config, const Settings& settings) {
  return 4 * parameter_bytes(config) +
         Model::activation_bytes(config, settings.batch * settings.context, true);
}

bool Trainer::compute_gradients(const std::function<bool()>& proceed) {
  const Stopwatch watch;
  const Index passes = settings_.accumulate;
  loss_ = 0;
  for (Index pass = 0; pass < passes; ++pass) {
    if (!proceed()) return false;
    const Batch batch = batches_.at(state_.data_position + pass * settings_.batch);
    loss_ += model_.backward(batch, gradients_, 1.0F / passes, pass > 0) / passes;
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
  model_.profile.time(Phase::optimiser, [&] {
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

void Trainer::check_loss(double loss) const {
  if (!std::isfinite(loss))
    throw Diverged(fmt::format("the loss is {} after {} steps", loss, state_.steps_done()));
}

}  // namespace gpt2
