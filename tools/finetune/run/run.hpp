// A run of training: it checks every input, loads or resumes, then trains, saving on the way and at the end.
#pragma once

#include "run/train_command.hpp"
#include "train/trainer.hpp"

namespace finetune {

template <class T>
struct BeforeAndAfter {
  std::optional<T> before;
  std::optional<T> after;
};

struct TrainReport {
  xdna_gemm::Context context;  // that ran the products
  Index steps_done = 0;        // those before a resume included
  Index steps_run = 0;
  bool finished = false;
  int stop_signal = 0;      // if not
  std::string stop_advice;  // what was saved, and how to go on
  std::optional<double> last_loss;
  double step_seconds = 0;
  double tokens_per_second = 0;
  double saving_seconds = 0;
  Profile profile;  // of the steps alone
  BeforeAndAfter<double> validation_loss;
  ValidationLosses validation_losses;
  std::optional<Index> best_step;  // if it is the one that was saved
  BeforeAndAfter<std::string> sample;
  double memory_bytes = 0;  // estimated
  std::filesystem::path out;
  DataNotes data_notes;
  bool is_adapter = false;
  bool has_chat_template = false;
};

// Shows its progress and its samples. If it throws Diverged, the message says what the checkpoint still
// holds.
TrainReport run_training(const TrainCommand& command);

}  // namespace finetune
