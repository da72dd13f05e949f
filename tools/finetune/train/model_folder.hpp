// A model as Hugging Face stores it: config.json, and model.safetensors or its shards.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "model/backends.hpp"
#include "model/parameters.hpp"
#include "support/stored_tensors.hpp"
#include "train/model_config.hpp"

namespace finetune {

using xdna_gemm::weight_files;
using xdna_gemm::weights_name;

// All in f32.
Parameters load_weights(const std::filesystem::path& folder);

// For weights that are not trained: it packs as many as it can with no change to any result.
Layout frozen_layout(const std::filesystem::path& folder, const Backends& backends);

// In that layout.
Parameters load_frozen_weights(const std::filesystem::path& folder, const Backends& backends);

// What those weights would take. Where an NPU copies them, the kernel may drop what is mapped, so that does
// not count.
double frozen_bytes(const std::filesystem::path& folder, const Backends& backends);

// Atomically. GPT-2's are named as in openai-community/gpt2: without the "transformer." prefix.
void save_tensors(const Parameters& parameters, const std::filesystem::path& file,
                  xdna_gemm::TensorMetadata notes = {},
                  xdna_gemm::ElementType type = xdna_gemm::ElementType::f32);

// The file's metadata, if save_tensors() wrote it.
std::optional<xdna_gemm::TensorMetadata> notes_if_saved_here(const std::filesystem::path& file);

}  // namespace finetune
