// What decides the course of a training run. The defaults are those of llm.c's test.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "model/config.hpp"

namespace finetune {

enum class Decay { none, linear, cosine };

struct Settings {
  Index steps = 0;
  Index batch = 4;       // sequences in one pass
  Index context = 64;    // tokens in a sequence; for examples, the most
  Index accumulate = 1;  // passes in one step
  double learning_rate = 1e-4;
  double weight_decay = 0.01;
  std::optional<double> clip;  // the largest norm of the gradient
  Index warmup_steps = 0;
  Decay decay = Decay::none;
  std::uint64_t seed = 0;
  bool shuffle = true;
  bool repeat_batch = false;
  std::optional<Index> validation_tokens;
  std::optional<Index> validate_every;  // steps
  bool keep_best = false;
  bool recompute = false;
  bool out_of_phase = true;  // if not, the same passes run one after the other, to the same bits

  Index tokens_per_step() const { return accumulate * batch * context; }

  // Steps count from 1. The rate climbs to its peak at the last step of the warm-up, and decays from the step
  // after it so as to reach zero one step past the end: no step is wasted on a rate of zero.
  double learning_rate_at(Index step) const;
};

// The settings whose defaults depend on what is trained.
struct Pace {
  std::optional<double> learning_rate;
  std::optional<Index> warmup_steps;
  std::optional<double> clip;

  // Sets those that it has.
  void apply_to(Settings& settings) const;
};

// An adapter starts from nothing, and so takes larger steps. No decay, so that a run can be made longer.
inline constexpr Pace lora_pace{.learning_rate = 5e-4, .warmup_steps = 3, .clip = 1};
inline constexpr double no_clip = std::numeric_limits<double>::infinity();

// Both throw, naming the option, for a value that makes no sense or that the model cannot take.
void check_batch(Index batch, Index context, const Config& config);
void check_settings(const Settings& settings, const Config& config);

}  // namespace finetune
