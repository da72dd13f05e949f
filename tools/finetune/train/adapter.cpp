#include "train/adapter.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "common/hub.hpp"
#include "random.hpp"
#include "support/config_file.hpp"
#include "train/adapter_targets.hpp"
#include "train/memory.hpp"
#include "train/model_config.hpp"
#include "train/tensors.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using json = xdna_gemm::InputJson;

// Such as q_proj, each once.
std::vector<std::string> short_names(const std::vector<std::string>& layers) {
  std::vector<std::string> names;
  for (const std::string& layer : layers) {
    const std::string name = layer.substr(layer.rfind('.') + 1);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

void refuse_variants(const xdna_gemm::ConfigFile& file) {
  file.require("peft_type", {"LORA"});
  file.require("bias", {"none"});
  for (const char* key : {"use_rslora", "use_dora", "use_qalora", "lora_bias"}) file.require(key, {false});
  for (const char* key : {"rank_pattern", "alpha_pattern", "modules_to_save", "layer_replication",
                          "target_parameters", "alora_invocation_tokens", "arrow_config"})
    file.require(key, {nullptr, json::object(), json::array()});
  // The other ways to start an adapter change the model's own weights too.
  file.require("init_lora_weights", {true, false, "gaussian", "eva", "orthogonal"});
}

// PEFT takes a bare list to be the embedding's.
std::vector<Token> read_trained_tokens(const xdna_gemm::ConfigFile& file, const Config& config) {
  constexpr const char* key = "trainable_token_indices";
  json listed = file.fields().value(key, json());
  if (listed.empty()) return {};
  const std::string module = Parameters::head_module(config);
  const bool names_head =
      listed.is_object() && listed.size() == 1 && names_layer(listed.begin().key(), module);
  if (names_head) listed = json(listed.front());
  const auto is_token = [&](const json& token) {
    return token.is_number_unsigned() && token < config.vocabulary &&
           std::count(listed.begin(), listed.end(), token) == 1;
  };
  if (!(names_head || config.ties_head) || !listed.is_array() || listed.size() > max_lora_rank ||
      !std::all_of(listed.begin(), listed.end(), is_token))
    file.refuse(key, fmt::format("null, or some tokens of {}", module));
  return listed.get<std::vector<Token>>();
}

StoredTensors open_adapter(const fs::path& folder) {
  if (!fs::exists(folder / adapter_weights_name)) {
    fail(ErrorCode::io,
         "{} has no {}: give a folder that `train --lora-rank` or PEFT's save_pretrained wrote",
         folder.string(), adapter_weights_name);
  }
  return StoredTensors(folder / adapter_weights_name);
}

std::vector<float> values_of(const StoredTensors::Entry& entry) {
  std::vector<float> values(entry.tensor->element_count());
  entry.file->read(entry.tensor->name, values);
  return values;
}

void take_unchanged_embeddings(StoredTensors& stored, const Config& config, const fs::path& model_folder) {
  const std::string embedding = Parameters::embedding_name(config);
  const std::string head = config.tensor_name(head_name);
  for (const std::string& name : {embedding, head}) {
    const std::optional<StoredTensors::Entry> own = stored.take_if_there(name);
    if (!own) continue;
    StoredTensors model(model_folder);
    if (config.ties_head) model.tie(head, embedding);
    const StoredTensors::Entry base =
        model.take(config.ties_head ? embedding : name, model_folder / config_name);
    if (own->tensor->shape == base.tensor->shape && values_of(*own) == values_of(base)) continue;
    fail(ErrorCode::unsupported,
         "{} has a {} of its own, which is not the model's: merge it with PEFT's merge_and_unload, and give "
         "the result as --model",
         own->file->path().string(), name);
  }
}

}  // namespace

Lora checked_lora(Lora lora, const Config& config) {
  if (lora.rank < 1 || lora.rank > max_lora_rank)
    fail(ErrorCode::invalid_argument, "--lora-rank is {}, but must be from 1 to {}", lora.rank,
         max_lora_rank);
  if (!(lora.alpha > 0) || !std::isfinite(lora.scale()))
    fail(ErrorCode::invalid_argument, "--lora-alpha is {}, but must be finite and above 0", lora.alpha);
  // Not the head, which may be the embedding too.
  const std::vector<std::string> layers = Parameters::block_linear_names(config);
  if (lora.targets.empty() || lora.targets == std::vector<std::string>{all_linear_layers})
    lora.targets = short_names(layers);
  for (const std::string& target : lora.targets) {
    if (std::ranges::any_of(layers, [&](const std::string& layer) { return names_layer(target, layer); }))
      continue;
    fail(ErrorCode::invalid_argument,
         "--lora-targets has '{:.80}', which is no layer that can be adapted: use {}, or some of {}", target,
         all_linear_layers, fmt::join(short_names(layers), ","));
  }
  return lora;
}

Parameters new_adapter(const Layout& layout, std::uint64_t seed) {
  Parameters adapter(layout);
  Random random(scramble(~seed));
  for (const Linear& layer : adapter.linears) {
    for (const Module& module : layer.modules) {
      for (float& value : std::span(module.lora_a.data, module.lora_a.rows * module.lora_a.cols))
        value = static_cast<float>((2 * random.uniform() - 1) / std::sqrt(module.lora_a.cols));
    }
  }
  return adapter;
}

// The tensors say which layers are adapted: PEFT starts any other that the config chooses with no change.
Lora read_lora(const fs::path& folder, const Config& config) {
  const StoredTensors stored = open_adapter(folder);
  const xdna_gemm::ConfigFile file(folder / adapter_config_name, max_config_bytes);
  refuse_variants(file);
  const json alpha = file.fields().value("lora_alpha", json(8));
  if (!alpha.is_number() || alpha <= 0 || alpha > 1e9) file.refuse("lora_alpha", "a number above 0");
  Lora lora{file.size("r", 8, max_lora_rank), alpha.get<double>(), {}, read_trained_tokens(file, config)};
  for (const std::string& layer : Parameters::block_linear_names(config)) {
    if (!stored.has(layer + ".lora_A.weight")) continue;
    if (const char* const key = field_that_omits(file, layer))
      file.refuse(key,
                  fmt::format("such as to choose {}, since PEFT would ignore that layer's tensors", layer));
    lora.targets.push_back(layer);
  }
  if (lora.targets.empty()) {
    fail(ErrorCode::bad_file,
         "the adapter in {} adapts no layer of this {}: give the model that it was trained on",
         folder.string(), config.type);
  }
  return lora;
}

Parameters load_adapter(const fs::path& folder, const Config& config, const fs::path& model_folder) {
  const Layout layout(config, read_lora(folder, config));
  check_memory(Parameters::count(layout).bytes(), "the adapter in " + folder.string(), "use a smaller one");
  Parameters adapter(layout);
  StoredTensors stored = open_adapter(folder);
  if (!model_folder.empty()) take_unchanged_embeddings(stored, config, model_folder);
  read_all(stored, adapter, folder / adapter_config_name);
  return adapter;
}

void check_no_other_adapter(const fs::path& model_folder, const std::optional<fs::path>& adapter) {
  std::error_code ignored;  // reading the adapter reports it
  if (!fs::exists(model_folder / adapter_config_name) ||
      (adapter && fs::equivalent(*adapter, model_folder, ignored)))
    return;
  fail(ErrorCode::invalid_argument,
       "{0} holds an adapter beside the model, which Transformers would apply: give --adapter {0} to use it, "
       "or else move {1} away",
       model_folder.string(), adapter_config_name);
}

void copy_adapter(const Parameters& from, Parameters& to) {
  std::ranges::copy(from.values(), to.values().begin());  // the tokens' rows come last
}

std::vector<fs::path> adapter_files(const fs::path& folder) {
  return {folder / adapter_config_name, folder / adapter_weights_name};
}

std::string adapter_config_text(const Layout& layout, const fs::path& model_folder) {
  const Lora lora = layout.lora.value_or(Lora{});
  json fields{{"peft_type", "LORA"},
              {"task_type", "CAUSAL_LM"},
              {"base_model_name_or_path", model_folder.string()},
              {"r", lora.rank},
              {"lora_alpha", lora.alpha},
              {"lora_dropout", 0.0},
              {"target_modules", lora.targets},
              {"fan_in_fan_out", layout.config.stores_transposed},
              {"bias", "none"}};
  if (const auto hub = xdna_gemm::cli::hub_model_in(model_folder))
    fields.update({{"base_model_name_or_path", hub->name}, {"revision", hub->revision}});
  if (!lora.tokens.empty()) {
    fields["trainable_token_indices"] =
        layout.config.ties_head ? json(lora.tokens) : json{{head_name, lora.tokens}};
  }
  return fields.dump(2, ' ', false, json::error_handler_t::replace) + "\n";
}

}  // namespace finetune
