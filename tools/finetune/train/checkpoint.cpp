#include "train/checkpoint.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

#include "fingerprint.hpp"
#include "support/number.hpp"
#include "train/tensors.hpp"

namespace finetune {
namespace {

constexpr const char* version_key = "xdna_finetune_checkpoint";
constexpr const char* version = "2";
constexpr const char* first_version = "1";  // it lacks only what is optional
constexpr const char* history_name = "history";
constexpr Index history_columns = 3;
constexpr const char* validation_name = "validation";  // for each count of steps done
constexpr float not_validated = -1;
constexpr const char* best_prefix = "best_weights.";
constexpr const char* off = "off";                         // an option that a checkpoint does not list
constexpr std::string_view share_prefix = "npu_columns ";  // and a shape

// A resume may name another, as it may another backend.
constexpr const char* share_key = "--npu-share";

// The context follows from the data, if that is examples.
constexpr const char* data_key = "--data";
constexpr const char* validation_data_key = "--validation-data";
constexpr const char* context_key = "--context";

// Checkpoints of releases 0.1 and 0.2 lack the second, and say more in the first: see is_same_model().
constexpr const char* model_key = "--model";
constexpr const char* settings_key = "--model (the settings in its config.json)";

// Checkpoints of release 0.1 lack these, and resume without the check.
constexpr const char* weights_key = "--model (its weights)";
constexpr const char* rounding_key = "--rounding";

// Sorted after the options, so that a changed one is named and not this, which follows from them.
constexpr const char* adapter_key = "the adapter at step 0";

constexpr const char* tokens_key = "the end tokens that the adapter trains";

constexpr std::pair<const char*, Parameters TrainingState::*> sections[] = {
    {"weights.", &TrainingState::weights},
    {"first_moments.", &TrainingState::first_moments},
    {"second_moments.", &TrainingState::second_moments}};

std::string describe_decay(const Settings& settings) {
  if (settings.decay == Decay::none) return "none";
  return fmt::format("{} over {} steps", settings.decay == Decay::linear ? "linear" : "cosine",
                     settings.steps);
}

std::string describe_model(const Config& config) {
  const BlockDescription& block = config.blocks.at(0);
  return fmt::format(
      "{}{} layers, {} heads, widths {} and {}, {} tokens, epsilon {}{}",
      config.type == "gpt2" ? "" : config.type + " with ", config.layers(), block.attention.heads,
      config.channels, block.mlp_projection.in, config.vocabulary, config.norm_epsilon,
      config.rotaries.empty() ? "" : fmt::format(", rotation {}", config.rotaries.front().theta));
}

// Releases 0.1 and 0.2 also gave the positions, which a window cut short, and four figures of the rotation's
// scaling.
bool is_same_model(std::string stored, const std::string& now) {
  if (const std::size_t end = stored.find(" positions,"); end != std::string::npos)
    stored = stored.substr(0, stored.rfind(' ', end - 1)) + stored.substr(stored.find(',', end) + 1);
  return (stored + ' ').starts_with(now + ' ');
}

// What bears on the results, but shows in no tensor.
std::string describe_settings(const Config& config) {
  std::string text = fmt::format("{} {} {}", config.norm_epsilon, config.embedding_scale, config.logit_scale);
  for (const auto& [theta, stretch, long_stretch, short_positions, gain] : config.rotaries) {
    text += fmt::format(" {} {:.6g} {:.6g} {} {:.6g}", theta, fmt::join(stretch, " "),
                        fmt::join(long_stretch, " "), short_positions, gain);
  }
  for (const BlockDescription& block : config.blocks) {
    const auto& [heads, key_heads, head_channels, scale, window, rotary] = block.attention;
    text += fmt::format(" {} {} {} {} {}", key_heads, scale, window, rotary ? *rotary + 1 : 0,
                        block.branch_scale);
  }
  return "the fingerprint " + fingerprint(text);
}

// In the tensors' order, which is not that of memory where modules are stacked.
std::string describe_values(const Parameters& parameters) {
  Fingerprint wide;
  for (const NamedTensor& tensor : parameters.tensors())
    wide.add(std::as_bytes(
        std::span(tensor.values.data, tensor.values.rows * tensor.values.cols + tensor.padding)));
  Fingerprint packed;
  for (const auto& matrix : parameters.packed) {
    const MatrixView<const Bf16> values = matrix->view();
    packed.add(std::as_bytes(std::span(values.data, values.rows * values.cols)));
  }
  return "the fingerprint " + wide.text() + (parameters.packed.empty() ? "" : packed.text());
}

std::string describe_layer_formats(const Backends& backends) {
  std::string text;
  for (const auto& [pattern, context] : backends.exceptions)
    text += fmt::format("{}{}={}", text.empty() ? "" : ",", pattern, to_string(context.design().format));
  return text.empty() ? off : text;
}

std::string describe_share(std::optional<double> share) {
  return !share ? off : share == xdna_gemm::automatic_share ? "auto" : fmt::to_string(*share);
}

std::string describe_data(const Dataset& data) {
  std::string tokens = fmt::format("{} tokens with the fingerprint {}", data.tokens.size(),
                                   fingerprint_of_tokens(data.tokens));
  if (!data.has_examples()) return tokens;
  const std::string marks(data.scored.begin(), data.scored.end());
  return fmt::format("{} examples of {}{}{}", data.examples.size(), tokens, fingerprint(marks),
                     fingerprint(std::as_bytes(std::span(data.examples))));
}

}  // namespace

RunIdentity identify_run(const RunInputs& inputs, const Settings& settings, const Backends& backends) {
  using fmt::to_string;
  const xdna_gemm::Design& design = backends.main.design();
  const std::optional<Lora> lora = inputs.adapter != nullptr ? inputs.adapter->layout().lora : std::nullopt;
  return {
      {"--lora-rank", lora ? to_string(lora->rank) : off},
      {"--lora-alpha", lora ? to_string(lora->alpha) : off},
      {"--lora-targets", lora ? to_string(fmt::join(lora->targets, ",")) : off},
      {tokens_key, lora && !lora->tokens.empty() ? to_string(fmt::join(lora->tokens, ",")) : off},
      {adapter_key, lora ? describe_values(*inputs.adapter) : off},
      {model_key, describe_model(inputs.model.config())},
      {settings_key, describe_settings(inputs.model.config())},
      {weights_key, describe_values(inputs.model)},
      {data_key, describe_data(inputs.data)},
      {validation_data_key, inputs.validation_data != nullptr ? describe_data(*inputs.validation_data) : off},
      {"--keep-best", settings.keep_best
                          ? fmt::format("on, validating every {}", settings.validate_every.value_or(0))
                          : off},
      {"--layer-format", describe_layer_formats(backends)},
      {share_key, describe_share(backends.main.npu_share())},
      {"--format", std::string(xdna_gemm::to_string(design.format))},
      {rounding_key, std::string(xdna_gemm::to_string(design.rounding))},
      {"--batch", to_string(settings.batch)},
      {context_key, to_string(settings.context)},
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
  std::vector<float> validation(state.steps_done() + 1, not_validated);
  for (const auto& [step, loss] : state.validation_losses) validation[step] = loss;
  std::vector<xdna_gemm::TensorInfo> declared{{history_name, {state.steps_done(), history_columns}},
                                              {validation_name, {std::ssize(validation)}}};
  for (const auto& [prefix, member] : sections) declare_tensors(state.*member, prefix, declared);
  if (state.best_weights) declare_tensors(*state.best_weights, best_prefix, declared);

  xdna_gemm::SafetensorsWriter writer(file, std::move(declared), metadata);
  writer.write(history_name, history);
  writer.write(validation_name, validation);
  for (const auto& [prefix, member] : sections) write_tensors(state.*member, prefix, writer);
  if (state.best_weights) write_tensors(*state.best_weights, best_prefix, writer);
  writer.commit();
}

Checkpoint::Checkpoint(const std::filesystem::path& file) : file_(file) {
  if (field(version_key) != version && field(version_key) != first_version) {
    fail(ErrorCode::bad_file,
         "{} is a checkpoint of version {:.20}, but this program reads versions up to {}", file.string(),
         field(version_key), version);
  }
  const xdna_gemm::TensorInfo* const history = file_.find(history_name);
  if (history == nullptr || history->dtype != "F32" ||
      history->shape != std::vector{steps_done(), history_columns}) {
    fail(ErrorCode::bad_file, "{} is damaged: it lacks the history of its {} steps", file.string(),
         steps_done());
  }
}

std::optional<std::string> Checkpoint::change_of_data(const RunIdentity& identity) const {
  for (const auto& [name, value] : identity) {
    if ((name == data_key || name == validation_data_key) && option(name) != value)
      return fmt::format("{} was {:.200}, and is now {:.200}", name, option(name), value);
  }
  return std::nullopt;
}

void Checkpoint::check_identity(const RunIdentity& identity, bool allows_new_data) const {
  const std::optional<std::string> change = change_of_data(identity);
  if (change && !allows_new_data) {
    fail(ErrorCode::invalid_argument,
         "cannot resume from {}: {}. Either the file or its options changed, or an earlier release misread "
         "it. To go on with the data as it is read now, keeping the weights, the optimiser's state and the "
         "step, add --allow-new-data",
         file_.path().string(), *change);
  }
  for (const auto& [name, value] : identity) {
    if (name == data_key || name == validation_data_key || (name == context_key && change)) continue;
    if (!file_.metadata().contains(name) &&
        (name == weights_key || name == rounding_key || name == settings_key))
      continue;
    if (name == model_key && is_same_model(option(name), value)) continue;
    if (name == share_key || option(name) == value) continue;
    fail(ErrorCode::invalid_argument,
         "cannot resume from {}: {} was {:.200}, and is now {:.200}; repeat the first command, with --resume",
         file_.path().string(), name, option(name), value);
  }
}

std::vector<float> Checkpoint::figures(const char* name, Index count) const {
  std::vector<float> values(count);
  file_.read(name, values);
  if (std::ranges::all_of(values, [](float figure) { return std::isfinite(figure); })) return values;
  fail(ErrorCode::bad_file, "{} is damaged: its {} is not finite; start again, with --overwrite for --resume",
       file_.path().string(), name);
}

TrainingState Checkpoint::load(const Layout& trained, const RunIdentity& identity,
                               bool allows_new_data) const {
  check_identity(identity, allows_new_data);
  const bool is_comparable = !change_of_data(identity);  // losses on other data cannot choose the best step
  TrainingState state{Parameters(trained)};
  const auto read = [&](const std::string& prefix, const Parameters& parameters) {
    for (const NamedTensor& tensor : parameters.tensors()) read_tensor(file_, prefix + tensor.name, tensor);
  };
  for (const auto& [prefix, member] : sections) read(prefix, state.*member);
  if (is_comparable && file_.find(best_prefix + state.weights.tensors().front().name) != nullptr)
    read(best_prefix, state.best_weights.emplace(trained));
  const std::vector<float> history = figures(history_name, steps_done() * history_columns);
  for (std::size_t i = 0; i < history.size(); i += history_columns)
    state.history.push_back({history[i], history[i + 1], history[i + 2]});
  if (is_comparable && file_.find(validation_name) != nullptr) {
    const std::vector<float> validation = figures(validation_name, steps_done() + 1);
    for (Index step = 0; step < std::ssize(validation); ++step) {
      if (validation[step] != not_validated) state.validation_losses[step] = validation[step];
    }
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

StoredOptions Checkpoint::options() const {
  const auto number = [&](const char* name) {
    try {
      return xdna_gemm::parse_number<double>(option(name));
    } catch (const xdna_gemm::Error&) {
      fail(ErrorCode::bad_file, "{} is damaged: its {} is '{:.40}', not a number", file_.path().string(),
           name, option(name));
    }
  };
  StoredOptions stored{
      {number("--lr"), count("--warmup"), option("--clip") == off ? no_clip : number("--clip")}};
  if (const std::string formats = option("--layer-format"); formats != off) {
    for (const auto choice : std::views::split(formats, ','))
      stored.layer_formats.emplace_back(choice.begin(), choice.end());
  }
  // Where the share is not listed, only `auto` leaves choices.
  if (!share_choices().empty()) stored.npu_share = "auto";
  if (option(share_key) != off) stored.npu_share = option(share_key);
  stored.trains_tokens = option(tokens_key) != off;
  return stored;
}

std::string Checkpoint::option(const std::string& name) const {
  return file_.metadata().contains(name) ? field(name) : off;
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

}  // namespace finetune
