#include "run/train_plan.hpp"

#include <algorithm>
#include <cmath>

#include "common/outputs.hpp"
#include "train/adapter.hpp"
#include "train/memory.hpp"
#include "train/model_folder.hpp"
#include "train/npu_copies.hpp"

namespace finetune {

std::optional<StoredOptions> TrainPlan::read_stored_options() const {
  const std::filesystem::path file = command_.out / checkpoint_name;
  if (!command_.resume || !std::filesystem::exists(file)) return std::nullopt;
  return Checkpoint(file).options();
}

// A checkpoint's options stand in for the defaults.
BackendFlags TrainPlan::backend_flags() const {
  if (!stored) return command_.backend.with_default_share();
  BackendFlags flags = command_.backend;
  flags.spares_gpt2_head = false;
  if (std::ranges::mismatch(flags.layer_formats, stored->layer_formats).in1 == flags.layer_formats.end())
    flags.layer_formats = stored->layer_formats;
  if (!flags.context.npu_share && flags.backend_name() != "cpu") flags.context.npu_share = stored->npu_share;
  return flags;
}

// Documents are cut to the sizes that the user chose, and a share that is a number has promised whole
// columns.
Backends TrainPlan::with_limits_on_padding() const {
  Backends limited = opened_backends;
  xdna_gemm::Context& main = limited.main;
  if (data.has_examples() &&
      main.npu_share().value_or(xdna_gemm::automatic_share) == xdna_gemm::automatic_share)
    main = limit_padding(main, padding_limits(trained, main));
  return limited;
}

Layout TrainPlan::trained_layout() const {
  if (command_.adapter) return {model.config, read_lora(*command_.adapter, model.config)};
  if (!command_.lora_rank) return model.config;
  const Index rank = *command_.lora_rank;
  return {model.config, checked_lora({rank, command_.lora_alpha.value_or(2.0 * rank), command_.lora_targets},
                                     model.config)};
}

// The data has not been read yet, so the steps and the context may only be stand-ins.
Settings TrainPlan::checked_settings() const {
  if (!command_.steps && !command_.epochs)
    fail(ErrorCode::invalid_argument, "--steps is required, or else --epochs");
  if (const double epochs = command_.epochs.value_or(1); !(epochs > 0 && epochs <= 1e6))
    fail(ErrorCode::invalid_argument, "--epochs is {}, but must be above 0 and at most a million", epochs);
  Settings checked = command_.settings;
  (stored ? stored->pace : trained.lora ? lora_pace : Pace{}).apply_to(checked);
  command_.pace.apply_to(checked);
  checked.steps = command_.steps.value_or(1);
  checked.context = command_.data.context.value_or(1);
  if (command_.validation_data) checked.validation_tokens = 0;
  check_settings(checked, model.config);
  return checked;
}

std::vector<Token> TrainPlan::known_end_tokens() const {
  const std::vector<Token> named = read_end_tokens(model.folder);
  return named.empty() ? std::vector{model.tokenizer.end_of_text()} : named;
}

// A model that does not stop at a token has never learned to give it, so an adapter takes over its row.
std::vector<Token> TrainPlan::adapt_end_tokens() {
  if (!trained.lora || (stored && !stored->trains_tokens)) return {};
  const std::vector<Token> known = known_end_tokens();
  std::vector<Token>& adapted = trained.lora->tokens;
  for (const Token token : data.end_tokens) {
    if (std::ranges::count(known, token) + std::ranges::count(adapted, token) == 0) adapted.push_back(token);
  }
  return adapted;
}

ChatChanges TrainPlan::chat_changes() const {
  ChatChanges changes{model.chat.folder() == model.folder ? "" : model.chat.folder(), data.end_tokens};
  if (command_.adapter) {
    for (const Token token : read_end_tokens(*command_.adapter)) changes.end_tokens.insert(token);
  }
  return changes;
}

std::optional<Dataset> TrainPlan::read_validation_data() const {
  if (!command_.validation_data) return std::nullopt;
  return command_.data.read_for(model, *command_.validation_data);
}

// A sample needs packed weights, but not while the optimiser's state is in memory.
double TrainPlan::needed_bytes() {
  constexpr double program_bytes = 100e6;  // with the tokenizer and the GEMMs' workspaces
  const Parameters::Count whole = Parameters::count(model.config);
  const double bf16_copy = sizeof(Bf16) * static_cast<double>(whole.total());
  const double training = npu_copy_bytes(model.config, backends.main, Directions::both) +
                          npu_buffer_bytes(model.config, backends.main) +
                          Trainer::memory_bytes(trained, settings, batches,
                                                validation.largest_pass(settings.batch), backends.main);
  const double frozen = trained.lora ? frozen_bytes(model.folder, backends) : 0;
  return program_bytes + sizeof(Token) * static_cast<double>(data.tokens.size()) + frozen +
         std::max(training, command_.sample_tokens > 0 ? bf16_copy : 0);
}

// Recomputing changes no result. It is better than a refusal, and than leaving a laptop's other programs no
// room.
double TrainPlan::checked_memory_bytes() {
  if (!settings.recompute) {
    const double limit = xdna_gemm::memory_limit_bytes();
    const double plain = needed_bytes();
    settings.recompute = true;
    const double lean = needed_bytes();
    settings.recompute = plain > limit || (plain > 0.75 * limit && lean < 0.9 * plain);
  }
  const double bytes = needed_bytes();
  check_memory(bytes, "training",
               fmt::format("lower --batch or --context and raise --accumulate, {}or use a smaller model",
                           trained.lora ? "" : "add --lora-rank 8, "));
  return bytes;
}

Batches TrainPlan::cut_batches() {
  settings.context = command_.data.context_of(data);
  check_batch(settings.batch, settings.context, model.config);
  Batches cut(data, settings, command_.data.path.string());
  if (command_.epochs) {
    const double sequences =
        std::ceil(*command_.epochs * static_cast<double>(cut.sequences_per_epoch()) - 1e-6);
    settings.steps = std::max<Index>(
        1, xdna_gemm::ceil_div(static_cast<Index>(sequences), settings.batch * settings.accumulate));
  }
  if (settings.keep_best && !settings.validate_every)
    settings.validate_every = xdna_gemm::ceil_div(settings.steps, 10);
  check_settings(settings, model.config);
  return cut;
}

Sequences TrainPlan::choose_validation() const {
  if (validation_data) check_batch(settings.batch, command_.data.context_of(*validation_data), model.config);
  const Sequences chosen =
      validation_data ? Sequences::first_of(*validation_data, command_.data.context_of(*validation_data),
                                            command_.settings.validation_tokens)
                      : batches.validation();
  if (chosen.size() == 0 && settings.validate_every) {
    fail(ErrorCode::invalid_argument,
         "--validate-every and --keep-best have nothing to validate on: add --validation-data or "
         "--validation-tokens");
  }
  return chosen;
}

std::vector<std::filesystem::path> TrainPlan::inputs() const {
  std::vector<std::filesystem::path> files;
  if (command_.adapter) files = adapter_files(*command_.adapter);
  files.push_back(command_.data.path);
  if (command_.validation_data) files.push_back(*command_.validation_data);
  if (const std::string& manifest = command_.backend.context.manifest; !manifest.empty())
    files.push_back(xdna_gemm::manifest_file(manifest));
  return files;
}

RunIdentity TrainPlan::identify(const Parameters& weights, const Parameters* adapter) const {
  return identify_run({weights, data, validation_data ? &*validation_data : nullptr, adapter}, settings,
                      backends);
}

std::string TrainPlan::describe() const {
  const Index sequences_per_step = settings.accumulate * settings.batch;
  return fmt::format(
      "Training {:.1f}M parameters{} on {}: {} steps of {}, which is {:.2f} epochs, in about {:.1f} GB of "
      "memory{}",
      Parameters::count(trained).total() / 1e6,
      trained.lora
          ? fmt::format(
                " in adapters of rank {}{}", trained.lora->rank,
                adapted_tokens.empty() ? "" : " and the row of " + model.tokenizer.decode(adapted_tokens))
          : "",
      data.has_examples() ? fmt::format("{} examples", batches.sequences_per_epoch())
                          : fmt::format("{} tokens", data.tokens.size()),
      settings.steps, data.has_examples() ? sequences_per_step : settings.tokens_per_step(),
      1.0 * settings.steps * sequences_per_step / batches.sequences_per_epoch(), memory_bytes / 1e9,
      settings.recompute && !command_.settings.recompute ? ", with --recompute to leave room" : "");
}

}  // namespace finetune
