// xdna-finetune eval: a model's loss on a file.
#include <cmath>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/report.hpp"
#include "train/batches.hpp"
#include "train/memory.hpp"
#include "train/model_folder.hpp"
#include "train/stopwatch.hpp"

namespace gpt2::cli {

ExitStatus execute(const EvalCommand& command) {
  const xdna_gemm::Context context = open_context(command.context);
  const Config config = read_config(command.model);
  check_batch(command.batch, command.context_tokens, config);
  check_memory(parameter_bytes(config) +
                   Model::activation_bytes(config, command.batch * command.context_tokens, false),
               "evaluation", "lower --batch or --context");
  const std::vector<Token> tokens = command.data.read_for(config, Tokenizer(command.model));
  if (tokens.size() < 2) {
    fail(ErrorCode::invalid_argument, "{} is too short: it has {} tokens, but a loss needs 2",
         command.data.path.string(), tokens.size());
  }
  const Index targets = std::min(std::ssize(tokens) - 1, command.max_tokens.value_or(std::ssize(tokens)));

  const Parameters weights = load_weights(command.model);
  Model model(weights, context);
  const double loss = [&] {
    ProgressLine progress;
    const Stopwatch watch;
    return *mean_loss(
        model, std::span(tokens).first(targets + 1), command.batch, command.context_tokens, [&](Index done) {
          if (done > 0) {
            progress.show(fmt::format("{}/{} tokens  {} left", done, targets,
                                      format_duration(watch.seconds() / done * (targets - done))));
          }
          return true;
        });
  }();
  print_evaluation(loss, targets, context, command.json);
  return std::isfinite(loss) ? ExitStatus::done : ExitStatus::not_finite;
}

}  // namespace gpt2::cli
