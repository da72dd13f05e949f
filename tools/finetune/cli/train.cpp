// xdna-finetune train: a run, its report and its exit status.
#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "run/console.hpp"
#include "run/run.hpp"

namespace finetune::cli {

ExitStatus execute(const TrainCommand& command) try {
  const TrainReport report = run_training(command);
  print_training(report, command.json);
  if (report.finished) return ExitStatus::done;
  note(report.stop_advice);
  return static_cast<ExitStatus>(128 + report.stop_signal);
} catch (const Diverged& error) {
  note(fmt::format("xdna-finetune: {}; try a lower --lr, --warmup or --clip 1", error.what()));
  return ExitStatus::not_finite;
}

}  // namespace finetune::cli
