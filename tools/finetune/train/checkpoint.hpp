// A run's whole state in one safetensors file, so that one rename replaces all of it or none.
#pragma once

#include <filesystem>

#include "train/trainer.hpp"
#include "xdna_gemm/design.hpp"
#include "xdna_gemm/safetensors.hpp"
#include "xdna_gemm/sharing.hpp"

namespace gpt2 {

// What must stay the same for a resumed run to match an unbroken one, by the option that sets it.
using RunIdentity = xdna_gemm::TensorMetadata;

RunIdentity identify_run(const Parameters& initial, const Settings& settings, const xdna_gemm::Design& design,
                         std::span<const Token> tokens);

void save_checkpoint(const std::filesystem::path& file, const TrainingState& state,
                     const RunIdentity& identity, Index planned_steps,
                     std::span<const xdna_gemm::ShareChoice> share_choices = {});

// Opening one reads only its header.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& file);

  Index steps_done() const { return count("steps_done"); }
  Index planned_steps() const { return count("planned_steps"); }
  std::vector<xdna_gemm::ShareChoice> share_choices() const;

  // Throws, naming the difference, if the checkpoint is another run's.
  TrainingState load(const Config& config, const RunIdentity& identity) const;

 private:
  std::string field(const std::string& key) const;
  Index count(const std::string& key) const;

  xdna_gemm::SafetensorsReader file_;
};

}  // namespace gpt2
