// The input is a tiny model's checkpoint, as write_safetensors takes it.
#include <cmath>

#include "tests/fuzz/input_files.hpp"
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/target.hpp"
#include "train/checkpoint.hpp"
#include "train/loss_curve.hpp"

namespace xdna_gemm::fuzz {
namespace {

const finetune::Config checkpoint_config =
    parse_model_config(R"({"model_type": "llama", "num_hidden_layers": 1,
"num_attention_heads": 1, "hidden_size": 2, "intermediate_size": 1, "vocab_size": 3, "tie_word_embeddings": true})");

// The options that the reader looks into.
finetune::RunIdentity checkpoint_identity() {
  return {{"--model", "1 layers"}, {"--data", "9 tokens"}, {"--lr", "0.1"},
          {"--warmup", "3"},       {"--clip", "1"},        {"--layer-format", "lm_head=bf16,q_proj=f32"},
          {"--npu-share", "auto"}};
}

std::vector<std::string> checkpoint_seeds() {
  finetune::TrainingState state{finetune::Parameters(checkpoint_config)};
  std::vector<std::string> seeds;
  for (int steps = 0; steps < 4; ++steps) {
    finetune::save_checkpoint(scratch() / "seed.checkpoint", state, checkpoint_identity(), 9);
    seeds.push_back(safetensors_input(scratch() / "seed.checkpoint"));
    state.history.push_back({3.5F - steps, 1e-4F, 20});
    state.data_position += 4;
    if (steps > 0) state.validation_losses[steps] = 2.5F;
  }
  return seeds;
}

bool run_checkpoint(std::string_view input) {
  if (!write_safetensors("in.checkpoint", input)) return false;
  const finetune::RunIdentity identity = checkpoint_identity();
  const auto load = [&](const char* name) {
    return finetune::Checkpoint(scratch() / name).load(checkpoint_config, identity);
  };
  refusal([] { finetune::Checkpoint(scratch() / "in.checkpoint").planned_steps(); });
  refusal([] { finetune::Checkpoint(scratch() / "in.checkpoint").options(); });
  std::optional<finetune::TrainingState> state;
  if (refusal([&] { state.emplace(load("in.checkpoint")); })) return false;

  for (const auto& [loss, rate, milliseconds] : state->history) {
    require(std::isfinite(loss) && std::isfinite(rate) && std::isfinite(milliseconds), "the log stays JSON");
  }
  const std::string curve = finetune::loss_curve_svg(state->history, state->validation_losses);
  require(curve.find("nan") == std::string::npos && curve.size() < 1 << 16, "the loss curve can be drawn");

  finetune::save_checkpoint(scratch() / "out.checkpoint", *state, identity, 9);
  const finetune::TrainingState again = load("out.checkpoint");
  require(again.steps_done() == state->steps_done() && again.data_position == state->data_position &&
              again.validation_losses == state->validation_losses &&
              same_bytes(again.weights.values(), state->weights.values()) &&
              same_bytes(again.first_moments.values(), state->first_moments.values()) &&
              same_bytes(again.second_moments.values(), state->second_moments.values()),
          "a state survives saving and loading");
  return true;
}

}  // namespace

const Target checkpoint_target{"checkpoint", checkpoint_seeds, run_checkpoint, true};

}  // namespace xdna_gemm::fuzz
