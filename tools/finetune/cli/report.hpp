// What each command prints at its end, as text or as one JSON object.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "gguf/export.hpp"
#include "run/conversation.hpp"
#include "run/quiz.hpp"
#include "run/run.hpp"

namespace finetune::cli {

void print_training(const TrainReport& report, bool json);
void print_evaluation(double loss, Index tokens, const DataNotes& notes, const QuizResults& quiz,
                      const xdna_gemm::Context& context, bool json);
void print_generation_json(const std::string& prompt, const std::string& text, std::span<const Token> tokens);
void print_answer_json(const Conversation::Answer& answer);
void print_example(const Example& example, Index number, Index count, const DataNotes& notes,
                   const Tokenizer& tokenizer, bool json);
void print_merge(const std::filesystem::path& out, xdna_gemm::ElementType type, double bf16_error, bool json);

// Shell commands that run an exported model. Without a Modelfile there is none for Ollama.
struct RunCommands {
  std::string llama_cpp;
  std::optional<std::string> ollama;
};

void print_export(const std::filesystem::path& out, GgufType type, const ExportReport& report,
                  const RunCommands& commands, bool json);
void print_tokenization(Index tokens, const std::filesystem::path& output, bool json);

}  // namespace finetune::cli
