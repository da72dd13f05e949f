// Each command is a struct of its options, which main.cpp fills, and an execute().
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/data_flags.hpp"
#include "src/front/named_options.hpp"
#include "train/sampling.hpp"
#include "train/settings.hpp"

namespace gpt2::cli {

// A run that a signal stops exits with 128 plus its number.
enum class ExitStatus { done = 0, not_finite = 1, bad_input = 2 };

struct TrainCommand {
  std::filesystem::path model;
  DataFlags data;
  std::filesystem::path out;
  std::optional<std::filesystem::path> log;
  Settings settings;
  std::optional<Index> save_every_steps;
  bool resume = false;
  bool overwrite = false;
  Index sample_tokens = 0;
  std::string prompt;
  xdna_gemm::ContextFlags context;
  bool json = false;
};

struct EvalCommand {
  std::filesystem::path model;
  DataFlags data;
  Index batch = Settings{}.batch;
  Index context_tokens = Settings{}.context;
  std::optional<Index> max_tokens;
  xdna_gemm::ContextFlags context;
  bool json = false;
};

struct GenerateCommand {
  std::filesystem::path model;
  std::string prompt;
  Sampling sampling;
  xdna_gemm::ContextFlags context;
  bool json = false;
};

struct TokenizeCommand {
  std::filesystem::path model;
  DataFlags data;
  std::filesystem::path output;
  bool json = false;
};

ExitStatus execute(const TrainCommand& command);
ExitStatus execute(const EvalCommand& command);
ExitStatus execute(const GenerateCommand& command);
ExitStatus execute(const TokenizeCommand& command);

}  // namespace gpt2::cli
