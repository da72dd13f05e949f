// A model's config.json, read as Transformers reads it, for manifests and for the fine-tuner.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "support/fail.hpp"
#include "support/parse_json.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm {

struct LlamaSizes {
  Index layers = 0;
  Index channels = 0;
  Index vocabulary = 0;
  Index mlp_channels = 0;
  Index heads = 0;
  Index key_heads = 0;
  Index head_channels = 0;
};

// A key that is absent or null has Transformers' default.
class ConfigFile {
 public:
  ConfigFile(std::filesystem::path path, std::uint64_t max_bytes)
      : path_(std::move(path)), fields_(read_json_object(path_, max_bytes)) {}

  // Returns the model's type. `advice` is what to do with any other.
  std::string require_type(const std::vector<std::string_view>& known, std::string_view advice) const {
    if (!has("model_type")) fail(ErrorCode::bad_file, "{} lacks the field 'model_type'", path_.string());
    const InputJson& field = fields_["model_type"];
    std::string type = field.is_string() ? field.get<std::string>() : field.dump();
    if (std::ranges::count(known, type) > 0) return type;
    fail(ErrorCode::unsupported, "{}: model_type is '{:.80}', not '{}': {}", path_.string(), type,
         fmt::join(known, "' or '"), advice);
  }

  const std::filesystem::path& path() const { return path_; }
  const InputJson& fields() const { return fields_; }
  bool has(const char* key) const { return fields_.contains(key) && !fields_[key].is_null(); }

  // Transformers also takes a generic name for some sizes, and prefers it.
  Gpt2Shape gpt2_shape(Index most_layers = max_dimension, Index most = max_dimension) const {
    const Gpt2Shape small;
    return {.layers = size("num_hidden_layers", size("n_layer", small.layers, most_layers), most_layers),
            .channels = size("hidden_size", size("n_embd", small.channels, most), most),
            .vocabulary = size("vocab_size", small.vocabulary, most),
            .mlp_channels = size("n_inner", small.mlp_channels, most)};
  }

  // Each type has its own defaults in Transformers, but save_pretrained always writes these sizes.
  LlamaSizes llama_sizes(Index most_layers = max_dimension, Index most = max_dimension) const {
    const auto given = [&](const char* key, Index limit, Index fallback = 0) {
      if (fallback == 0 && !has(key)) refuse(key, "given");
      return size(key, fallback, limit);
    };
    LlamaSizes sizes{given("num_hidden_layers", most_layers), given("hidden_size", most),
                     given("vocab_size", most), given("intermediate_size", most),
                     given("num_attention_heads", most)};
    sizes.head_channels =
        given("head_dim", most, fields_["model_type"] == "qwen3" ? 128 : sizes.channels / sizes.heads);
    sizes.key_heads = given("num_key_value_heads", most, fields_["model_type"] == "llama" ? sizes.heads : 0);
    return sizes;
  }

  // The object under `key`, which is empty if there is none.
  ConfigFile part(const char* key) const {
    if (has(key) && !fields_[key].is_object()) refuse(key, "an object");
    ConfigFile inner = *this;
    inner.fields_ = has(key) ? fields_[key] : InputJson::object();
    return inner;
  }

  Index size(const char* key, Index fallback, Index most) const {
    if (!has(key)) return fallback;
    const InputJson& value = fields_[key];
    const double number = value.is_number() ? value.get<double>() : 0;
    if (number < 1 || number > static_cast<double>(most) || number != std::trunc(number))
      refuse(key, fmt::format("a whole number from 1 to {}", most));
    return static_cast<Index>(number);
  }

  void require(const char* key, const std::vector<InputJson>& supported) const {
    if (has(key) && std::ranges::count(supported, fields_[key]) == 0) refuse(key, supported.front().dump());
  }

  [[noreturn]] void refuse(const char* key, std::string_view expected) const {
    fail(ErrorCode::bad_file, "{0} has {1} = {2:.80}, but {1} must be {3}", path_.string(), key,
         fields_.value(key, InputJson()).dump(), expected);
  }

 private:
  std::filesystem::path path_;
  InputJson fields_;
};

}  // namespace xdna_gemm
