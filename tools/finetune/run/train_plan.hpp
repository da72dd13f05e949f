// What a run will do, worked out from its command and checked, before any weight is read.
#pragma once

#include "run/train_command.hpp"
#include "train/batches.hpp"
#include "train/checkpoint.hpp"
#include "train/output_folder.hpp"

namespace finetune {

class TrainPlan {
 public:
  explicit TrainPlan(const TrainCommand& command) : command_(command) {}
  TrainPlan(const TrainPlan&) = delete;

  // The files that it reads, but for the model's.
  std::vector<std::filesystem::path> inputs() const;

  RunIdentity identify(const Parameters& weights, const Parameters* adapter) const;
  std::vector<Token> known_end_tokens() const;  // those at which the model stops already
  ChatChanges chat_changes() const;
  std::string describe() const;

 private:
  std::optional<StoredOptions> read_stored_options() const;
  BackendFlags backend_flags() const;
  Backends with_limits_on_padding() const;
  Layout trained_layout() const;
  std::vector<Token> adapt_end_tokens();
  std::optional<Dataset> read_validation_data() const;
  Settings checked_settings() const;
  double needed_bytes();
  double checked_memory_bytes();
  Batches cut_batches();
  Sequences choose_validation() const;

  const TrainCommand& command_;

 public:
  // In the order of their making: cheap checks come first.
  const ModelText model{command_.model, command_.adapter};
  const std::optional<StoredOptions> stored = read_stored_options();  // if the run resumes
  const Backends opened_backends = backend_flags().open(model.config);
  Layout trained = trained_layout();
  Settings settings = checked_settings();
  const Dataset data = command_.data.read_for(model, command_.data.path);
  const Backends backends = with_limits_on_padding();
  const std::vector<Token> adapted_tokens = adapt_end_tokens();  // it completes `trained`
  const std::optional<Dataset> validation_data = read_validation_data();
  Batches batches = cut_batches();  // it completes the settings
  const Sequences validation = choose_validation();
  const double memory_bytes = checked_memory_bytes();  // it may turn on settings.recompute
};

}  // namespace finetune
