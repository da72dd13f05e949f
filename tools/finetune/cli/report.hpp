// What each command prints at its end, as text or as one JSON object.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "model/profile.hpp"
#include "train/trainer.hpp"

namespace finetune::cli {

template <class T>
struct BeforeAndAfter {
  std::optional<T> before;
  std::optional<T> after;
};

struct TrainReport {
  Index steps_done = 0;  // those before a resume included
  Index steps_run = 0;
  bool finished = false;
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
};

void print_training(const TrainReport& report, const xdna_gemm::Context& context, bool json);
void print_evaluation(double loss, Index tokens, const DataNotes& notes, const xdna_gemm::Context& context,
                      bool json);
void print_generation_json(const std::string& prompt, const std::string& text, std::span<const Token> tokens);
void print_example(const Example& example, Index number, Index count, const DataNotes& notes,
                   const Tokenizer& tokenizer, bool json);
void print_merge(const std::filesystem::path& out, xdna_gemm::ElementType type, double bf16_error, bool json);
void print_tokenization(Index tokens, const std::filesystem::path& output, bool json);

}  // namespace finetune::cli
