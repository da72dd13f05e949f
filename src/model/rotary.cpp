// The ways in which configs slow their rotary positions, for contexts longer than a model's first ones.
#include <cmath>
#include <numbers>

#include "src/model/architecture.hpp"

namespace xdna_gemm::model {
namespace {

constexpr const char* original_key = "original_max_position_embeddings";

// The stretch of a pair whose speed is so much of the way from the slowed one to its own.
double blended(double factor, double kept) {
  return 1 / std::lerp(1 / factor, 1.0, std::clamp(kept, 0.0, 1.0));
}

// Slows what turns only a few times in the original context, and keeps what turns many times.
void stretch_as_llama3(const ConfigFile& rope, double original, RotaryDescription& rotary) {
  const double factor = rope.positive("factor", 0);
  const double few = rope.positive("low_freq_factor", 0);
  const double many = rope.positive("high_freq_factor", 0);
  if (many <= few) rope.refuse("high_freq_factor", "above low_freq_factor");
  const auto pairs = static_cast<double>(rotary.stretch.size());
  for (double pair = 0; double& stretch : rotary.stretch) {
    const double turns = original / std::pow(rotary.theta, pair++ / pairs) / (2 * std::numbers::pi);
    stretch = blended(factor, (turns - few) / (many - few));
  }
}

// The same, but the blend is linear in the pair's index, and the scores grow.
void stretch_as_yarn(const ConfigFile& rope, double original, double factor, RotaryDescription& rotary) {
  if (rotary.theta <= 1) rope.refuse("rope_theta", "above 1");
  const auto optional = [&](const char* key, double fallback) {  // Transformers takes 0 for absent
    return !rope.has(key) || rope.fields()[key] == 0 ? fallback : rope.positive(key, 0);
  };
  const auto pairs = static_cast<double>(rotary.stretch.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(original / (2 * std::numbers::pi * times)) / std::log(rotary.theta);
  };
  double first = pair_that_turns(optional("beta_fast", 32));
  double last = pair_that_turns(optional("beta_slow", 1));
  if (rope.is_on("truncate", true)) std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  const double ramp = last == first ? 0.001 : last - first;
  for (double pair = 0; double& stretch : rotary.stretch)
    stretch = blended(factor, 1 - (pair++ - first) / ramp);

  const auto growth = [&](double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); };
  const double above = optional("mscale", 0);
  const double below = optional("mscale_all_dim", 0);
  rotary.gain =
      rope.positive("attention_factor", above * below != 0 ? growth(above) / growth(below) : growth(1));
}

std::vector<double> listed_stretch(const ConfigFile& rope, const char* key, std::size_t pairs) {
  const InputJson list = rope.fields().value(key, InputJson());
  const auto is_stretch = [](const InputJson& entry) { return entry.is_number() && entry > 1e-12; };
  if (!list.is_array() || list.size() != pairs || !std::all_of(list.begin(), list.end(), is_stretch))
    rope.refuse(key, fmt::format("a list of {} numbers above 0", pairs));
  return list.get<std::vector<double>>();
}

void stretch_as_longrope(const ConfigFile& rope, double original, double factor, RotaryDescription& rotary) {
  if (original < 2) rope.refuse(original_key, "at least 2");
  rotary.long_stretch = listed_stretch(rope, "long_factor", rotary.stretch.size());
  rotary.stretch = listed_stretch(rope, "short_factor", rotary.stretch.size());
  rotary.short_positions = static_cast<Index>(original);
  rotary.gain = rope.positive("attention_factor",
                              factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original)));
}

}  // namespace

ConfigFile rope_parameters(const ConfigFile& file, double default_theta) {
  const ConfigFile older = file.part("rope_scaling");
  InputJson rope = (older.fields().empty() ? file.part("rope_parameters") : older).fields();
  rope.emplace("rope_theta", file.positive("rope_theta", default_theta));
  if (file.has("partial_rotary_factor"))
    rope.emplace("partial_rotary_factor", file.fields()["partial_rotary_factor"]);
  if (file.has(original_key)) rope[original_key] = file.fields()[original_key];
  return file.with(std::move(rope));
}

RotaryDescription read_rotary(const ConfigFile& rope, const ModelDescription& model, Index channels) {
  for (const char* per_layer : {"full_attention", "sliding_attention"}) rope.require(per_layer, {nullptr});
  if (channels == 0) {
    rope.require("partial_rotary_factor", {1});
    channels = model.blocks.front().attention.head_channels;
  }
  RotaryDescription rotary{rope.positive("rope_theta", 0), std::vector(channels / 2, 1.0)};
  const auto original = static_cast<double>(rope.size(original_key, model.positions, max_positions));
  const double implied_factor = static_cast<double>(model.positions) / original;
  const char* const kind_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string kind = rope.text(kind_key, "default");
  if (kind == "linear") {
    std::ranges::fill(rotary.stretch, rope.positive("factor", 0));
  } else if (kind == "llama3") {
    stretch_as_llama3(rope, original, rotary);
  } else if (kind == "yarn") {
    stretch_as_yarn(rope, original, rope.positive("factor", implied_factor), rotary);
  } else if (kind == "longrope") {
    stretch_as_longrope(rope, original, rope.positive("factor", implied_factor), rotary);
  } else if (kind != "default") {
    rope.unsupported(kind_key, "default, linear, llama3, yarn or longrope");
  }
  return rotary;
}

}  // namespace xdna_gemm::model
