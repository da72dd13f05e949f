// A GPT-2 as Hugging Face stores it: config.json, and model.safetensors or its shards.
#pragma once

#include <filesystem>
#include <vector>

#include "model/parameters.hpp"
#include "train/model_config.hpp"

namespace gpt2 {

inline constexpr const char* weights_name = "model.safetensors";

// model.safetensors, or else the shards that its index lists.
std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder);

Parameters load_weights(const std::filesystem::path& folder);

// Atomically, in f32, and named as in openai-community/gpt2: without the "transformer." prefix.
void save_tensors(const Parameters& parameters, const std::filesystem::path& file);

// Whether the folder holds a model whose weights save_tensors() did not write.
bool holds_foreign_model(const std::filesystem::path& folder);

}  // namespace gpt2
