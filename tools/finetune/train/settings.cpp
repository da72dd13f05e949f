#include "train/settings.hpp"

#include <cmath>
#include <limits>
#include <numbers>

namespace finetune {
namespace {

// Low enough that their products do not overflow.
constexpr Index max_steps = 1'000'000'000;
constexpr Index max_sequences = 1 << 16;

template <class T>
void check_range(const char* option, T value, T least, T most) {
  if (value >= least && value <= most) return;
  fail(ErrorCode::invalid_argument, "{} is {}, but must be from {} to {}", option, value, least, most);
}

void check_positive(const char* option, double value) {
  if (value > 0) return;
  fail(ErrorCode::invalid_argument, "{} is {}, but must be above 0, or inf for none", option, value);
}

}  // namespace

double Settings::learning_rate_at(Index step) const {
  if (step <= warmup_steps) return learning_rate * static_cast<double>(step) / warmup_steps;
  if (decay == Decay::none) return learning_rate;
  const double elapsed = static_cast<double>(step - 1 - warmup_steps) / (steps - warmup_steps);
  return learning_rate *
         (decay == Decay::linear ? 1 - elapsed : (1 + std::cos(std::numbers::pi * elapsed)) / 2);
}

void Pace::apply_to(Settings& settings) const {
  settings.learning_rate = learning_rate.value_or(settings.learning_rate);
  settings.warmup_steps = warmup_steps.value_or(settings.warmup_steps);
  if (clip) settings.clip = clip == no_clip ? std::nullopt : clip;
}

void check_batch(Index batch, Index context, const Config& config) {
  check_range<Index>("--batch", batch, 1, max_sequences);
  if (context < 1 || context > config.positions) {
    fail(ErrorCode::invalid_argument, "--context is {}, but must be from 1 to the model's n_positions, {}",
         context, config.positions);
  }
}

void check_settings(const Settings& settings, const Config& config) {
  check_batch(settings.batch, settings.context, config);
  check_range<Index>("--steps", settings.steps, 1, max_steps);
  check_range<Index>("--accumulate", settings.accumulate, 1, max_sequences);
  check_range<Index>("--warmup", settings.warmup_steps, 0, max_steps);
  check_range<Index>("--validation-tokens", settings.validation_tokens.value_or(0), 0,
                     std::numeric_limits<std::int32_t>::max());
  check_range<double>("--lr", settings.learning_rate, 0, 1e30);
  check_range<double>("--weight-decay", settings.weight_decay, 0, 1e30);
  if (settings.clip) check_positive("--clip", *settings.clip);
}

}  // namespace finetune
