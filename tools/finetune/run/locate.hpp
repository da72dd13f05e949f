// From the names that a user gives to folders.
#pragma once

#include <filesystem>
#include <optional>

#include "common/hub.hpp"

namespace finetune {

using xdna_gemm::cli::ModelFiles;

// Puts the folders in place of hub names, and fetches what is not in the cache. An empty `model` is the one
// that the adapter was trained on.
void locate(std::filesystem::path& model, std::optional<std::filesystem::path>& adapter, ModelFiles files);

// For a run that names none: the first of finetuned, finetuned-2 and so on that is free, or the one before
// it.
std::filesystem::path default_out(bool takes_latest);

}  // namespace finetune
