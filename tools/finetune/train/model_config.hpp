// A Hugging Face GPT-2's config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "model/parameters.hpp"

namespace gpt2 {

inline constexpr const char* config_name = "config.json";
inline constexpr std::uint64_t max_config_bytes = 4 << 20;  // also for the index of shards

// Refuses a model that this program would compute wrongly, or whose weights would not fit in memory.
Config read_config(const std::filesystem::path& folder);

// The text of the folder's config.json, changed to describe f32 weights.
std::string f32_config_text(const std::filesystem::path& folder);

}  // namespace gpt2
