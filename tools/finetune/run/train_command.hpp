// What a user asks of a run.
#pragma once

#include "run/data_flags.hpp"
#include "run/model_flags.hpp"
#include "train/settings.hpp"

namespace finetune {

struct TrainCommand {
  std::filesystem::path model;
  std::optional<std::filesystem::path> adapter;
  DataFlags data;
  std::optional<std::filesystem::path> validation_data;
  std::filesystem::path out;
  std::optional<std::filesystem::path> log;
  Settings settings;  // but for its steps, context and pace
  Pace pace;
  std::optional<Index> steps;
  std::optional<double> epochs;
  std::optional<Index> lora_rank;
  std::optional<double> lora_alpha;
  std::vector<std::string> lora_targets;
  std::optional<Index> save_every_steps;
  bool resume = false;
  bool allow_new_data = false;
  bool overwrite = false;
  Index sample_tokens = 0;
  std::string prompt;
  BackendFlags backend;
  bool json = false;
};

}  // namespace finetune
