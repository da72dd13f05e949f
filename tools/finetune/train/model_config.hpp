// A Hugging Face model's config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "model/parameters.hpp"

namespace finetune {

inline constexpr const char* config_name = "config.json";
inline constexpr const char* generation_config_name = "generation_config.json";
inline constexpr const char* adapter_config_name = "adapter_config.json";
inline constexpr std::uint64_t max_config_bytes = 4 << 20;

// Refuses a model that this program would compute wrongly, or whose weights would not fit in memory.
Config read_config(const std::filesystem::path& folder);

// The text of the folder's config.json, changed to describe weights of that `dtype`.
std::string saved_config_text(const std::filesystem::path& folder, std::string_view dtype = "float32");

// Those at which Transformers stops: generation_config.json's, or else config.json's.
std::vector<Token> read_end_tokens(const std::filesystem::path& folder);

// The text of either file, changed to name these.
std::string with_end_tokens(std::string_view config_text, std::span<const Token> tokens);

}  // namespace finetune
