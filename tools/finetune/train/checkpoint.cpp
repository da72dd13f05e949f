#include "train/checkpoint.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "train/fingerprint.hpp"
#include "train/tensors.hpp"

namespace gpt2 {
namespace {

constexpr const char* version_key = "xdna_finetune_checkpoint";
constexpr const char* version = "1";
constexpr const char* history_name = "history";
constexpr Index history_columns = 3;
constexpr std::string_view share_prefix = "npu_columns ";  // and a shape

// Checkpoints of release 0.1 lack these, and resume without the check.
constexpr const char* weights_key = "--model (its weights)";
constexpr const char* rounding_key = "--rounding";

constexpr std::pair<const char*, Parameters TrainingState::*> sections[] = {
    {"weights.", &TrainingState::weights},
    {"first_moments.", &TrainingState::first_moments},
    {"second_moments.", &TrainingState::second_moments}};

std::string describe_decay(const Settings& settings) {
  if (settings.decay == Decay::none) return "none";
  return fmt::format("{} over {} steps", settings.decay == Decay::linear ? "linear" : "cosine",
                     settings.steps);
}

}  // namespace

RunIdentity identify_run(const Parameters& initial, const Settings& settings, const xdna_gemm::Design& design,
                         std::span<const Token> tokens) {
  using fmt::to_string;
  const Config& config = initial.config();
  return {
      {"--model", fmt::format("{} layers, {} heads, widths {} and {}, {} tokens, {} positions, epsilon {}",
                              config.layers, config.heads, config.channels, config.mlp_channels,
                              config.vocabulary, config.positions, config.layer_norm_epsilon)},
      {weights_key, "the fingerprint " + fingerprint(std::as_bytes(initial.values()))},
      {"--data",
       fmt::format("{} tokens with the fingerprint {}", tokens.size(), fingerprint_of_tokens(tokens))},
      {"--format", std::string(xdna_gemm::to_string(design.format))},
      {rounding_key, std::string(xdna_gemm::to_string(design.rounding))},
      {"--batch", to_string(settings.batch)},
      {"--context", to_string(settings.context)},
      {"--accumulate", to_string(settings.accumulate)},
      {"--lr", to_string(settings.learning_rate)},
      {"--weight-decay", to_string(settings.weight_decay)},
      {"--clip", settings.clip ? to_string(*settings.clip) : "off"},
      {"--warmup", to_string(settings.warmup_steps)},
      {"--decay", describe_decay(settings)},
      {"--seed", to_string(settings.seed)},
      {"--no-shuffle", settings.shuffle ? "off" : "on"},
      {"--repeat-batch", settings.repeat_batch ? "on" : "off"},
      {"--validation-tokens", settings.validation_tokens ? to_string(*settings.validation_tokens) : "unset"}};
}

void save_checkpoint(const std::filesystem::path& file, const TrainingState& state,
                     const RunIdentity& identity, Index planned_steps,
                     std::span<const xdna_gemm::ShareChoice> share_choices) {
  xdna_gemm::TensorMetadata metadata = identity;
  metadata.insert({{version_key, version},
                   {"steps_done", fmt::to_string(state.steps_done())},
                   {"planned_steps", fmt::to_string(planned_steps)},
                   {"data_position", fmt::to_string(state.data_position)}});
  for (const auto& [shape, columns] : share_choices)
    metadata[std::string(share_prefix) + xdna_gemm::to_string(shape)] = fmt::to_string(columns);
  std::vector<float> history;
  for (const StepRecord& record : state.history) {
    history.insert(history.end(), {record.loss, record.learning_rate, record.milliseconds});
  }
  std::vector<xdna_gemm::TensorInfo> declared{{history_name, {state.steps_done(), history_columns}}};
  for (const auto& [prefix, member] : sections) declare_tensors(state.*member, prefix, declared);

  xdna_gemm::SafetensorsWriter writer(file, std::move(declared), metadata);
  writer.write(history_name, history);
  for (const auto& [prefix, member] : sections) write_tensors(state.*member, prefix, writer);
  writer.commit();
}

Checkpoint::Checkpoint(const std::filesystem::path& file) : file_(file) {
  if (field(version_key) != version) {
    fail(ErrorCode::bad_file, "{} is a checkpoint of version {:.20}, but this program reads version {}",
         file.string(), field(version_key), version);
  }
  const xdna_gemm::TensorInfo* const history = file_.find(history_name);
  if (history == nullptr || history->dtype != "F32" ||
      history->shape != std::vector{steps_done(), history_columns}) {
    fail(ErrorCode::bad_file, "{} is damaged: it lacks the history of its {} steps", file.string(),
         steps_done());
  }
}

TrainingState Checkpoint::load(const Config& config, const RunIdentity& identity) const {
  for (const auto& [option, value] : identity) {
    const bool may_be_absent = option == weights_key || option == rounding_key;
    if ((may_be_absent && !file_.metadata().contains(option)) || field(option) == value) continue;
    fail(ErrorCode::invalid_argument,
         "cannot resume from {}: {} was {:.200}, and is now {}; repeat the first command, with --resume",
         file_.path().string(), option, field(option), value);
  }
  TrainingState state{Parameters(config)};
  for (const auto& [prefix, member] : sections) {
    for (const NamedTensor& tensor : (state.*member).tensors())
      read_tensor(file_, prefix + tensor.name, tensor);
  }
  Matrix<float> history(steps_done(), history_columns);
  file_.read(history_name, history.values());
  if (!std::ranges::all_of(history.values(), [](float figure) { return std::isfinite(figure); })) {
    fail(ErrorCode::bad_file,
         "{} is damaged: its history is not finite; start again, with --overwrite for --resume",
         file_.path().string());
  }
  for (Index step = 0; step < history.rows(); ++step) {
    state.history.push_back({history(step, 0), history(step, 1), history(step, 2)});
  }
  state.data_position = count("data_position");
  return state;
}

std::vector<xdna_gemm::ShareChoice> Checkpoint::share_choices() const {
  std::vector<xdna_gemm::ShareChoice> choices;
  for (const auto& [key, value] : file_.metadata()) {
    if (key.starts_with(share_prefix))
      choices.push_back({xdna_gemm::parse_shape(key.substr(share_prefix.size())), count(key)});
  }
  return choices;
}

std::string Checkpoint::field(const std::string& key) const {
  const auto found = file_.metadata().find(key);
  if (found == file_.metadata().end()) {
    fail(ErrorCode::bad_file, "{} is not a checkpoint of this program: its metadata lacks {}",
         file_.path().string(), key);
  }
  return found->second;
}

Index Checkpoint::count(const std::string& key) const {
  constexpr Index max_count = Index{1} << 62;
  const std::string text = field(key);
  Index value = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 0 || value > max_count) {
    fail(ErrorCode::bad_file, "{} is damaged: its {} is '{:.40}', not a count", file_.path().string(), key,
         text);
  }
  return value;
}

}  // namespace gpt2
