#include "gemm/target.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "support/fail.hpp"
#include "support/input_json.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/passes.hpp"

namespace xdna_gemm::cli {
namespace {

namespace fs = std::filesystem;
using Kind = Target::Kind;

// A mistyped shape counts, so that its error is about shapes.
bool looks_like_shape(const std::string& word) {
  if (word.find_first_of("0123456789") != 0) return false;
  return word.find_first_not_of("0123456789xX") == std::string::npos ||
         (word.find('/') == std::string::npos && !word.ends_with(".json") && !fs::exists(word));
}

// Nothing is kept, and a damaged file is left to its reader.
bool has_top_level_key(const fs::path& json_file, const std::string& key) {
  bool found = false;
  const auto look = [&](int depth, InputJson::parse_event_t event, InputJson& value) {
    found = found || (depth == 1 && event == InputJson::parse_event_t::key && value == key);
    return depth == 0;
  };
  constexpr std::uint64_t enough_bytes = 16 << 20;  // every reader refuses more
  const InputFile file(json_file);
  const std::string text = file.read(0, std::min(file.size_bytes(), enough_bytes));
  std::ignore = InputJson::parse(std::string_view(text), look, false);
  return found;
}

// A model's folder stays a model's when a manifest is written into it.
bool is_manifest(const fs::path& path) {
  if (fs::is_directory(path)) return !fs::exists(path / "config.json") && fs::exists(manifest_file(path));
  return path.filename() == manifest_file_name ||
         (fs::is_regular_file(path) && has_top_level_key(path, "families"));
}

Kind kind_of(const std::string& word) {
  std::vector<std::string_view> names(gpt2_models().size());
  std::ranges::transform(gpt2_models(), names.begin(), &NamedGpt2::name);
  if (std::ranges::count(names, word) > 0) return Kind::named_model;
  if (fs::exists(word)) return is_manifest(word) ? Kind::manifest : Kind::config;
  fail(ErrorCode::invalid_argument,
       "'{}' is not a file, a folder, a hub name such as Qwen/Qwen3-0.6B, a shape such as 256x768x2304, or "
       "one of {}",
       word, fmt::join(names, ", "));
}

ModelDescription describe_model(const Target& target, const ModelFlags& flags) {
  if (target.kind == Kind::config) return read_model_config(target.name);
  const Gpt2Shape named = find_gpt2(target.name);
  return describe_gpt2({.layers = flags.layers.value_or(named.layers),
                        .channels = flags.channels.value_or(named.channels),
                        .vocabulary = flags.vocabulary.value_or(named.vocabulary)});
}

// The sequences, and the tokens in each.
std::pair<Index, Index> step_size(const ModelFlags& flags) {
  if (flags.tokens) return {1, *flags.tokens};
  const Index batch = flags.batch.value_or(4);
  const Index context = flags.context.value_or(64);
  if (batch < 1 || context < 1 || batch > max_dimension / context) {
    fail(ErrorCode::invalid_argument, "--batch {} --context {} is not a step: use 1 to {} tokens in all",
         batch, context, max_dimension);
  }
  return {batch, context};
}

bool supports(const Device& device, Format format) {
  return format == Format::f32 || device.support(required_capability(format)) != Support::absent;
}

}  // namespace

std::vector<fs::path> Target::files() const {
  if (kind == Kind::manifest) return {manifest_file(name)};
  if (kind == Kind::config) return {name, fs::path(name) / "config.json"};
  return {};
}

Target find_target(const std::vector<std::string>& words, const ModelFlags& flags,
                   std::optional<ModelFiles> files) {
  if (words.size() > 1 || (words.size() == 1 && looks_like_shape(words[0]))) {
    Target target{.kind = Kind::shapes};
    std::ranges::transform(words, std::back_inserter(target.shapes), parse_shape);
    refuse_model_flags(flags, "shapes");
    return target;
  }
  const std::string name = words.empty() ? flags.name.value_or("gpt2") : words[0];
  const std::optional<HubModel> hub = hub_model_named(name);
  const Kind kind = hub ? Kind::config : kind_of(name);
  if (kind == Kind::manifest) refuse_model_flags(flags, fmt::format("the manifest {}", name));
  if (kind == Kind::config && flags.resizes())
    fail(ErrorCode::invalid_argument,
         "{} fixes the model's sizes: drop --layers, --channels and --vocabulary", name);
  return {kind, hub && files ? fetch_model(*hub, *files).string() : name};
}

void refuse_model_flags(const ModelFlags& flags, std::string_view subject) {
  std::vector<std::string_view> given;
  for (const auto& [option, value] : {std::pair{"--layers", flags.layers},
                                      {"--channels", flags.channels},
                                      {"--vocabulary", flags.vocabulary},
                                      {"--tokens", flags.tokens},
                                      {"--batch", flags.batch},
                                      {"--context", flags.context},
                                      {"--lora-rank", flags.lora_rank}}) {
    if (value) given.emplace_back(option);
  }
  if (given.empty()) return;
  fail(ErrorCode::invalid_argument, "the Model options apply to a model, not to {}: drop {}", subject,
       fmt::join(given, ", "));
}

TrainingStep training_step(const Target& target, const ModelFlags& flags, const DesignFlags& design) {
  TrainingStep step;
  if (target.kind == Kind::shapes) {
    for (const Shape& shape : target.shapes) step.products.push_back({shape});
  } else if (target.kind == Kind::manifest) {
    step.products = training_products(step.manifest.emplace(read_manifest(target.name)));
  } else {
    step = training_step(describe_model(target, flags), flags, design.design());
  }
  return step;
}

TrainingStep training_step(ModelDescription model, const ModelFlags& flags, const Design& design) {
  const auto [batch, context] = step_size(flags);
  const Weights weights = flags.lora_rank ? Weights::frozen : Weights::trained;
  const auto workload =
      training_workload(model, text_passes(model, batch, context, weights, design), weights);
  return {products_of(workload), std::move(model), batch * context};
}

const Family& main_family(const Manifest& manifest, std::span<const Product> products) {
  const auto claim = [&](const Family& family) {
    double flops = 0;
    for (const Product& product : products) {
      if (family.rows.contains(product.shape.m))
        flops += static_cast<double>(product.calls()) * product.shape.flops();
    }
    return std::pair(family.enabled, flops);
  };
  return *std::ranges::max_element(manifest.families, {}, claim);
}

DesignFlags with_defaults(DesignFlags flags, const Design& listed) {
  auto& given = flags.given;
  const bool afresh =
      flags.name || given.contains("device") || given.contains("format") || given.contains("dataflow");
  const Format format = given.contains("format") ? parse_format(given["format"]) : listed.format;
  const Device device = given.contains("device") ? find_device(given["device"]) : listed.device;
  if (!supports(device, format)) return flags;
  for (const DesignOption& option : design_options()) {
    if (afresh && option.scope == DesignOption::Scope::geometry) continue;
    if (option.name == "rounding" && format != listed.format) continue;
    given.try_emplace(std::string(option.name), option.get(listed));
  }
  return flags;
}

DesignFlags with_defaults(const DesignFlags& flags, const TrainingStep& step) {
  return step.manifest ? with_defaults(flags, main_family(*step.manifest, step.products).design) : flags;
}

}  // namespace xdna_gemm::cli
