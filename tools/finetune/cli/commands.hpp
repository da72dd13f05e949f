// Each command is a struct of its options, which main.cpp fills, and an execute().
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "gguf/export.hpp"
#include "run/data_flags.hpp"
#include "run/model_flags.hpp"
#include "run/train_command.hpp"
#include "train/sampling.hpp"

namespace finetune::cli {

// A run that a signal stops exits with 128 plus its number.
enum class ExitStatus { done = 0, not_finite = 1, bad_input = 2 };

struct EvalCommand {
  std::filesystem::path model;
  std::optional<std::filesystem::path> adapter;
  DataFlags data;
  Index batch = Settings{}.batch;
  std::optional<Index> max_tokens;
  bool generates = false;
  std::optional<std::filesystem::path> before;  // the model that was tuned whole
  BackendFlags backend;
  bool json = false;
};

struct GenerateCommand {
  std::filesystem::path model;
  std::optional<std::filesystem::path> adapter;
  std::string prompt;
  bool chat = false;
  std::optional<std::string> system;
  Sampling sampling;
  BackendFlags backend;
  bool json = false;
};

struct ChatCommand {
  std::filesystem::path model;
  std::optional<std::filesystem::path> adapter;
  std::optional<std::string> system;
  Sampling sampling{.tokens = 1024};
  BackendFlags backend;
  bool json = false;
};

struct ShowCommand {
  std::filesystem::path model;
  std::optional<std::filesystem::path> adapter;
  DataFlags data;
  Index number = 1;
  bool json = false;
};

struct MergeCommand {
  std::filesystem::path model;
  std::filesystem::path adapter;
  std::filesystem::path out;
  xdna_gemm::ElementType type = xdna_gemm::ElementType::f32;
  bool overwrite = false;
  bool json = false;
};

struct ExportCommand {
  std::filesystem::path model;
  std::optional<std::filesystem::path> adapter;
  std::filesystem::path out;
  GgufType type = GgufType::f16;
  bool overwrite = false;
  bool json = false;
};

struct TokenizeCommand {
  std::filesystem::path model;
  DataFlags data;
  std::filesystem::path output;
  bool overwrite = false;
  bool json = false;
};

ExitStatus execute(const TrainCommand& command);
ExitStatus execute(const EvalCommand& command);
ExitStatus execute(const GenerateCommand& command);
ExitStatus execute(const ChatCommand& command);
ExitStatus execute(const ShowCommand& command);
ExitStatus execute(const MergeCommand& command);
ExitStatus execute(const ExportCommand& command);
ExitStatus execute(const TokenizeCommand& command);

}  // namespace finetune::cli
