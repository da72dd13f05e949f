#include "train/trainer.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "model/loops.hpp"
#include "model/rows.hpp"
#include "train/stopwatch.hpp"
#include "xdna_gemm/out_of_phase.hpp"

namespace finetune {

namespace {

Keeps keeps_of(const Settings& settings) {
  return settings.recompute ? Keeps::block_inputs : Keeps::everything;
}

// A run needs the memory for its longest sequence in any case, and an NPU works on no less than a block.
Index least_room(const Batches& batches, const xdna_gemm::Context& context) {
  if (context.backend() == xdna_gemm::Backend::cpu) return 0;
  return std::max(batches.training().largest_pass(1).tokens, context.design().block().m);
}

}  // namespace

Trainer::Trainer(TrainingState& state, Batches& batches, const Settings& settings, const Backends& backends,
                 const Parameters* frozen)
    : state_(state),
      batches_(batches),
      settings_(settings),
      backends_(backends),
      frozen_(frozen),
      planner_(state.weights.layout(), backends.main),
      least_room_(least_room(batches, backends.main)) {
  add_lane();
  model().keep_weights();
  for (const MatrixView<float>& matrix : state.weights.matrices()) {
    // Transposed, 64 rows fill whole cache lines of bf16.
    const Index band_rows = frozen != nullptr ? matrix.rows : 64;
    for (Index row = 0; row < matrix.rows; row += band_rows)
      bands_.push_back(matrix.block(row, 0, std::min(band_rows, matrix.rows - row), matrix.cols));
  }
}

void Trainer::add_lane() { lanes_.emplace_back(state_.weights, frozen_, backends_, keeps_of(settings_)); }

double Trainer::memory_bytes(const Layout& trained, const Settings& settings, Batches& batches,
                             PassSize validation, const xdna_gemm::Context& context) {
  const auto activations = [&](PassSize size, Keeps keeps) {
    return Model::activation_bytes(trained, size, keeps);
  };
  const double gradient = Parameters::count(trained).bytes();
  PassSize first = batches.largest_pass(settings.steps);
  double second_lane = 0;
  if (context.backend() != xdna_gemm::Backend::cpu) {
    if (settings.accumulate > 1)
      first.scored = first.tokens = std::max(first.tokens, least_room(batches, context));
    const Index half = first.tokens / 2;
    if (settings.batch * settings.accumulate > 1 && half >= PassPlanner(trained, context).least_beside()) {
      second_lane = gradient + activations({half, std::min(half, first.scored)}, keeps_of(settings));
      // If rounds are alike, the first lane never has a whole one.
      if (!batches.training().vary_in_length()) second_lane -= activations({half, 0}, keeps_of(settings));
    }
  }
  // A validation works in the first lane's memory, and makes it grow if that is too small.
  validation.grow_to(first);
  return (settings.keep_best ? 5 : 4) * gradient + activations(first, keeps_of(settings)) + second_lane +
         activations(validation, Keeps::nothing) - activations(first, Keeps::nothing);
}

bool Trainer::compute_gradients(const std::function<bool()>& proceed) {
  const Stopwatch watch;
  const std::vector<Index> sequences =
      batches_.sequences_at(state_.data_position, settings_.accumulate * settings_.batch);
  std::vector<PassSize> sizes;
  PassSize step;
  for (const Index sequence : sequences)
    step = step + sizes.emplace_back(batches_.training().size_of(sequence));
  loss_ = 0;
  step_tokens_ = step.tokens;
  for (Lane& lane : lanes_) lane.has_gradients = false;
  for (const Round& round : planner_.plan(sizes, settings_.batch, least_room_)) {
    if (!proceed()) return false;
    std::vector<Batch> passes;
    for (const Picks& picks : round) {
      Batch& pass = passes.emplace_back();
      for (const Index pick : picks) batches_.training().add_to(pass, sequences[pick]);
    }
    run_round(passes, step.scored);
  }
  merge_lanes();
  check_loss(loss_);
  gradient_milliseconds_ = watch.milliseconds();
  return true;
}

// Each scored token of the step has the same weight, however they fall into passes.
void Trainer::run_round(std::span<const Batch> passes, Index scored_in_step) {
  while (lanes_.size() < passes.size()) add_lane();
  std::vector<double> losses(passes.size());
  const auto run_pass = [&](int i) {
    // One product further behind, a pass's attention meets the other's MLP, which keeps the NPU longest.
    if (i > 0) xdna_gemm::end_turn();
    Lane& lane = lanes_[i];
    const double divisor =
        static_cast<double>(scored_in_step) / static_cast<double>(passes[i].scored_count());
    losses[i] = lane.model.backward(passes[i], lane.gradients, 1 / static_cast<float>(divisor),
                                    std::exchange(lane.has_gradients, true)) /
                divisor;
  };
  if (settings_.out_of_phase) {
    xdna_gemm::run_out_of_phase(static_cast<int>(passes.size()), run_pass);
  } else {
    for (int i = 0; i < std::ssize(passes); ++i) run_pass(i);
  }
  for (const double loss : losses) loss_ += loss;
}

void Trainer::merge_lanes() {
  Lane& second = lanes_.back();
  if (lanes_.size() == 1 || !second.has_gradients) return;
  model().profile() += std::exchange(second.model.profile(), {});
  model().profile().time(Phase::elementwise, [&] {
    parallel_for(std::ssize(bands_), backends_.main.threads(), [&](Index i) {
      rows::add(band_of(second.gradients, i), band_of(lanes_.front().gradients, i));
    });
  });
}

std::span<float> Trainer::band_of(Parameters& all, Index band) const {
  const MatrixView<float> weights = bands_[band];
  return all.values().subspan(weights.data - state_.weights.values().data(), weights.rows * weights.cols);
}

StepRecord Trainer::update() {
  const Stopwatch watch;
  const Index number = state_.steps_done() + 1;
  AdamWStep step{.number = number,
                 .learning_rate = settings_.learning_rate_at(number),
                 .weight_decay = settings_.weight_decay};
  bool finite = false;
  model().profile().time(Phase::optimiser, [&] {
    if (settings_.clip) {
      constexpr double epsilon = 1e-6;  // as in PyTorch's clip_grad_norm_
      step.gradient_scale = std::min(
          1.0, *settings_.clip / (l2_norm(gradients().values(), backends_.main.threads()) + epsilon));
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
  parallel_for(std::ssize(bands_), backends_.main.threads(), [&](Index i) {
    if (!adamw_update(band_of(state_.weights, i), band_of(lanes_.front().gradients, i),
                      band_of(state_.first_moments, i), band_of(state_.second_moments, i), step))
      finite = false;
    backends_.main.refresh(bands_[i]);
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

void Trainer::check_next_loss() { check_loss(model().loss(batches_.at(state_.data_position, 1))); }

void Trainer::check_loss(double loss) const {
  if (!std::isfinite(loss))
    throw Diverged(fmt::format("the loss is {} after {} steps", loss, state_.steps_done()));
}

}  // namespace finetune
