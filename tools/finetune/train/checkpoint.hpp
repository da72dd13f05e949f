// A run's whole state in one safetensors file, so that one rename replaces all of it or none.
#pragma once

#include <filesystem>

#include "train/trainer.hpp"
#include "xdna_gemm/design.hpp"
#include "xdna_gemm/safetensors.hpp"
#include "xdna_gemm/sharing.hpp"

namespace finetune {

// What must stay the same for a resumed run to match an unbroken one, by the option that sets it.
using RunIdentity = xdna_gemm::TensorMetadata;

struct RunInputs {
  const Parameters& model;  // before any step
  const Dataset& data;
  const Dataset* validation_data = nullptr;
  const Parameters* adapter = nullptr;  // before any step
  std::string layer_formats;
};

RunIdentity identify_run(const RunInputs& inputs, const Settings& settings, const xdna_gemm::Design& design);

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
  TrainingState load(const Layout& trained, const RunIdentity& identity) const;

 private:
  void check_identity(const RunIdentity& identity) const;
  std::vector<float> figures(const char* name, Index count) const;
  std::string field(const std::string& key) const;
  Index count(const std::string& key) const;

  xdna_gemm::SafetensorsReader file_;
};

}  // namespace finetune
