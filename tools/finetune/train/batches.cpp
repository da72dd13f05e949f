#include "train/batches.hpp"

#include <algorithm>
#include <numeric>

#include "train/random.hpp"

namespace gpt2 {
namespace {

// Four default batches: both validations together take about as long as two steps.
constexpr Index max_default_validation_tokens = 1024;

}  // namespace

Batches::Batches(std::span<const Token> tokens, const Settings& settings, std::string_view source)
    : settings_(settings) {
  const Index size = std::ssize(tokens);
  const Index needed = settings.tokens_per_step() + 1;
  const Index spare = std::max<Index>(size - needed, 0);
  const Index held_out = settings.validation_tokens.value_or(
      settings.repeat_batch ? 0 : std::min({max_default_validation_tokens, size / 10, spare}));
  if (size < needed + held_out) {
    fail(ErrorCode::invalid_argument,
         "{} is too short: it has {} tokens, but a step needs {} and validation {}; add text, or lower "
         "--batch, --context, --accumulate or --validation-tokens",
         source, size, needed, held_out);
  }
  training_ = tokens.first(settings.repeat_batch ? needed : size - held_out);
  if (held_out > 0) validation_ = tokens.last(held_out + 1);
  order_.resize((training_.size() - 1) / settings.context);
}

Index Batches::sequence_at(Index position) {
  if (const Index epoch = position / sequences_per_epoch(); epoch != epoch_) {
    epoch_ = epoch;
    std::iota(order_.begin(), order_.end(), 0);
    if (settings_.shuffle && !settings_.repeat_batch) {
      Random random(scramble(scramble(settings_.seed) + epoch));
      for (std::size_t left = order_.size(); left > 1; --left) {
        std::swap(order_[left - 1], order_[random.below(left)]);
      }
    }
  }
  return order_[position % sequences_per_epoch()];
}

Batch Batches::at(Index position) {
  inputs_.clear();
  targets_.clear();
  for (Index row = 0; row < settings_.batch; ++row) {
    const auto sequence =
        training_.subspan(sequence_at(position + row) * settings_.context, settings_.context + 1);
    inputs_.insert(inputs_.end(), sequence.begin(), sequence.end() - 1);
    targets_.insert(targets_.end(), sequence.begin() + 1, sequence.end());
  }
  return {inputs_, targets_, settings_.context};
}

std::optional<double> mean_loss(Model& model, std::span<const Token> tokens, Index batch, Index context,
                                const std::function<bool(Index)>& proceed) {
  const Index targets = std::ssize(tokens) - 1;
  double sum = 0;
  for (Index done = 0; done < targets;) {
    if (!proceed(done)) return std::nullopt;
    const Index length = std::min(context, targets - done);
    const Index count = length * std::min(batch, (targets - done) / length);
    sum += count * model.loss({tokens.subspan(done, count), tokens.subspan(done + 1, count), length});
    done += count;
  }
  return sum / targets;
}

}  // namespace gpt2
