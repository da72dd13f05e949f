// The model that `plan`, `manifest` and `estimate` are asked about.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "support/fail.hpp"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm::cli {

// A model's name wins over a folder of that name; ./gpt2 is the folder.
inline bool names_config(const std::string& target) {
  return std::ranges::count(gpt2_models(), target, &NamedGpt2::name) == 0 && std::filesystem::exists(target);
}

inline ModelDescription find_model(const std::string& target) {
  if (names_config(target)) return read_model_config(target);
  std::vector<std::string_view> names;
  for (const NamedGpt2& model : gpt2_models()) {
    if (model.name == target) return describe_gpt2(model.shape);
    names.push_back(model.name);
  }
  fail(ErrorCode::invalid_argument,
       "'{}' is not a file, a folder, a shape such as 256x768x2304, or one of {}", target,
       fmt::join(names, ", "));
}

// The products that an NPU could take. An adapter's own stay on the CPU.
inline std::vector<WorkloadGemm> npu_workload(const ModelDescription& model, Index tokens,
                                              std::optional<Index> lora_rank) {
  return training_workload(model, tokens, lora_rank ? Weights::frozen : Weights::trained);
}

}  // namespace xdna_gemm::cli
