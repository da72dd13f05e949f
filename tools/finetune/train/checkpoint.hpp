// A run's whole state in one safetensors file, so that one rename replaces all of it or none.
#pragma once

#include <filesystem>

#include "train/trainer.hpp"
#include "xdna_gemm/design.hpp"
#include "xdna_gemm/safetensors.hpp"
#include "xdna_gemm/sharing.hpp"

namespace finetune {

// Not *.safetensors, since some loaders take every such file for a shard.
inline constexpr const char* checkpoint_name = "training.checkpoint";

// What must stay the same for a resumed run to match an unbroken one, by the option that sets it.
using RunIdentity = xdna_gemm::TensorMetadata;

struct RunInputs {
  const Parameters& model;  // before any step
  const Dataset& data;
  const Dataset* validation_data = nullptr;
  const Parameters* adapter = nullptr;  // before any step
};

// Those of a run's options whose defaults vary, between runs or between releases.
struct StoredOptions {
  Pace pace;
  std::vector<std::string> layer_formats;
  std::optional<std::string> npu_share;
  bool trains_tokens = false;
};

RunIdentity identify_run(const RunInputs& inputs, const Settings& settings, const Backends& backends);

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
  StoredOptions options() const;

  // In words, if the run's data is not the checkpoint's. Only tokens are known, and not their file.
  std::optional<std::string> change_of_data(const RunIdentity& identity) const;

  // Throws, naming the difference, if the checkpoint is another run's. With new data, validation starts
  // afresh.
  TrainingState load(const Layout& trained, const RunIdentity& identity, bool allows_new_data = false) const;

 private:
  void check_identity(const RunIdentity& identity, bool allows_new_data) const;
  std::vector<float> figures(const char* name, Index count) const;
  std::string field(const std::string& key) const;
  std::string option(const std::string& name) const;
  Index count(const std::string& key) const;

  xdna_gemm::SafetensorsReader file_;
};

}  // namespace finetune
