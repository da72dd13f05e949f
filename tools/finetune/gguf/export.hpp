// A model, with its adapter merged in, as a GGUF file for llama.cpp and a Modelfile for Ollama.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "run/model_flags.hpp"

namespace finetune {

enum class GgufType { f32, f16, q8_0 };

const char* gguf_type_name(GgufType type);

std::filesystem::path modelfile_beside(const std::filesystem::path& gguf);

struct ExportReport {
  std::uint64_t size_bytes = 0;
  Index context = 0;
  std::optional<std::filesystem::path> modelfile;  // none if Ollama cannot follow the chat template
  std::vector<std::string> notes;
};

// Replaces both files, or neither. `progress` is told what share is done, and may throw to stop the work.
ExportReport export_gguf(const ModelText& model, const std::filesystem::path& out, GgufType type,
                         const std::function<void(double share)>& progress);

}  // namespace finetune
