// xdna-finetune train: a run, its report and its exit status.
#include <cerrno>

#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "common/shell.hpp"
#include "run/console.hpp"
#include "run/run.hpp"

namespace finetune::cli {
namespace {

std::string next_commands(const TrainReport& report) {
  using xdna_gemm::cli::shell_word;
  const std::string result =
      (report.is_adapter ? "--adapter " : "--model ") + shell_word(report.out.string());
  return fmt::format("To try it:\n  {0} {1} {2}\nFor llama.cpp and Ollama:\n  {0} export {2} --out {3}\n",
                     shell_word(program_invocation_name), report.has_chat_template ? "chat" : "generate",
                     result, shell_word((report.out / "model.gguf").string()));
}

}  // namespace

ExitStatus execute(const TrainCommand& command) try {
  const TrainReport report = run_training(command);
  print_training(report, command.json);
  if (report.finished && !command.json) print(next_commands(report));
  if (report.finished) return ExitStatus::done;
  note(report.stop_advice);
  return static_cast<ExitStatus>(128 + report.stop_signal);
} catch (const Diverged& error) {
  note(fmt::format("xdna-finetune: {}; try a lower --lr, --warmup or --clip 1", error.what()));
  return ExitStatus::not_finite;
}

}  // namespace finetune::cli
