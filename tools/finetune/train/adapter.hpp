// LoRA adapters: new ones, and those in a folder as PEFT stores them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "model/parameters.hpp"

namespace finetune {

inline constexpr const char* adapter_weights_name = "adapter_model.safetensors";
inline constexpr const char* all_linear_layers = "all-linear";  // as a target: all but the head, as in PEFT
inline constexpr Index max_lora_rank = 4096;

// Spells out all_linear_layers. Throws, naming the option, for a value that the model cannot take.
Lora checked_lora(Lora lora, const Config& config);

// As PEFT starts one: A is uniform within 1 / sqrt(in), and B is zero.
Parameters new_adapter(const Layout& layout, std::uint64_t seed);

// Both refuse an adapter that this program would compute wrongly. PEFT may save the embeddings with one,
// which must then be those in `model_folder`.
Lora read_lora(const std::filesystem::path& folder, const Config& config);
Parameters load_adapter(const std::filesystem::path& folder, const Config& config,
                        const std::filesystem::path& model_folder = {});

// Transformers applies an adapter that lies in the model's folder, so this throws unless that is the one
// given.
void check_no_other_adapter(const std::filesystem::path& model_folder,
                            const std::optional<std::filesystem::path>& adapter);

// Into one of the same layout, but perhaps for more tokens.
void copy_adapter(const Parameters& from, Parameters& to);

std::vector<std::filesystem::path> adapter_files(const std::filesystem::path& folder);

std::string adapter_config_text(const Layout& layout, const std::filesystem::path& model_folder);

}  // namespace finetune
