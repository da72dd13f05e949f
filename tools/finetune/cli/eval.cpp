// xdna-finetune eval: a model's loss on a file.
#include <cmath>

#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "run/console.hpp"
#include "train/batches.hpp"
#include "train/memory.hpp"
#include "train/model_folder.hpp"
#include "train/npu_copies.hpp"
#include "train/stopwatch.hpp"

namespace finetune::cli {

ExitStatus execute(const EvalCommand& command) {
  const ModelText text{command.model, command.adapter};
  const Backends backends = command.backend.with_default_share().open(text.config);
  const Dataset data = command.data.read_for(text, command.data.path);
  const Index context = command.data.context_of(data);
  check_batch(command.batch, context, text.config);
  if (data.tokens.size() < 2) {
    fail(ErrorCode::invalid_argument, "{} is too short: it has {} tokens, but a loss needs 2",
         command.data.path.string(), data.tokens.size());
  }
  const Sequences sequences = Sequences::first_of(data, context, command.max_tokens);
  const Index targets = sequences.scored_count();
  check_memory(
      frozen_bytes(command.model, backends) +
          npu_copy_bytes(text.config, backends.main, Directions::forward) +
          Model::activation_bytes(text.config, sequences.largest_pass(command.batch), Keeps::nothing),
      "evaluation", "lower --batch or --context");

  const FrozenModel frozen(text, command.adapter, backends);
  Model model(frozen.weights, backends, frozen.adapter_or_null(), Keeps::nothing);
  model.keep_weights();
  const double loss = [&] {
    ProgressLine progress;
    const Stopwatch watch;
    return *sequences.mean_loss(model, command.batch, [&](Index done) {
      if (done > 0) {
        progress.show(fmt::format("{}/{} tokens  {} left", done, targets,
                                  format_duration(watch.seconds() / done * (targets - done))));
      }
      return true;
    });
  }();
  print_evaluation(loss, targets, data.notes, backends.main, command.json);
  return std::isfinite(loss) ? ExitStatus::done : ExitStatus::not_finite;
}

}  // namespace finetune::cli
