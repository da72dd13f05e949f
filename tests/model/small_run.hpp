// A small random Llama and some chats of different lengths, to train on any context.
#pragma once

#include <random>

#include "train/trainer.hpp"

namespace finetune::test {

// Its block is 64x8x16.
inline constexpr xdna_gemm::Design tiny_blocks{.tile = {16, 8, 16}, .columns = 1};

struct SmallRun {
  // A step takes all the chats. Without `adapts`, the whole model is trained.
  SmallRun(const std::vector<Index>& lengths, bool adapts) : frozen(config) {
    std::minstd_rand random;
    for (const Index length : lengths) {
      data.examples.push_back({std::ssize(data.tokens), std::ssize(data.tokens) + length + 1});
      for (Index i = 0; i <= length; ++i) {
        data.tokens.push_back(static_cast<Token>(random() % config.vocabulary));
        data.scored.push_back(i > length / 8);
      }
    }
    settings.batch = std::ssize(lengths);
    // Token 5's row has a gradient from the head and another from the embedding.
    if (adapts) trained = {config, Lora{2, 4, {"q_proj", "up_proj", "down_proj"}, {5}}};
    randomise(frozen);
  }

  static void randomise(Parameters& parameters) {
    std::minstd_rand random;
    std::uniform_real_distribution<float> spread(-0.4F, 0.4F);
    std::ranges::generate(parameters.values(), [&] { return spread(random); });
  }

  // Those of the last of so many steps.
  std::vector<float> gradients(const xdna_gemm::Context& context, Index steps = 2) const {
    TrainingState state{Parameters(trained)};
    randomise(state.weights);
    Batches batches(data, settings, "");
    Trainer trainer(state, batches, settings, context, trained.lora ? &frozen : nullptr);
    while (state.steps_done() < steps) {
      trainer.compute_gradients([] { return true; });
      trainer.update();
    }
    return {trainer.gradients().values().begin(), trainer.gradients().values().end()};
  }

  // Of the first step's first round.
  std::size_t passes_at_once(const xdna_gemm::Context& context) const {
    const Sequences all = Sequences::first_of(data, config.positions);
    std::vector<PassSize> sizes(all.size());
    for (Index i = 0; i < all.size(); ++i) sizes[i] = all.size_of(i);
    return PassPlanner(trained, context).plan(sizes, settings.batch, 0).front().size();
  }

  const Config config = xdna_gemm::parse_model_config(R"({
      "model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 16,
      "intermediate_size": 32, "vocab_size": 48, "max_position_embeddings": 512, "tie_word_embeddings": true})");
  Dataset data;
  Settings settings{.steps = 2, .context = config.positions, .learning_rate = 0.01, .repeat_batch = true};
  Layout trained = config;
  Parameters frozen;
};

}  // namespace finetune::test
