// xdna-finetune eval: a model's loss on a file, and its own answers to the file's questions.
#include <cmath>

#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "run/console.hpp"
#include "run/locate.hpp"
#include "run/quiz.hpp"
#include "train/batches.hpp"
#include "train/memory.hpp"
#include "train/model_folder.hpp"
#include "train/npu_copies.hpp"
#include "train/stopwatch.hpp"

namespace finetune::cli {
namespace {

double mean_loss(const FrozenModel& frozen, const Backends& backends, const Sequences& sequences,
                 Index batch) {
  Model model(frozen.weights, backends, frozen.adapter_or_null(), Keeps::nothing);
  model.keep_weights();
  const Index targets = sequences.scored_count();
  ProgressLine progress;
  const Stopwatch watch;
  return *sequences.mean_loss(model, batch, [&](Index done) {
    if (done > 0) {
      progress.show(fmt::format("{}/{} tokens  {} left", done, targets,
                                format_duration(watch.seconds() / done * (targets - done))));
    }
    return true;
  });
}

void check_has_questions(const EvalCommand& command, const Dataset& data) {
  if (!data.has_examples())
    fail(ErrorCode::invalid_argument, "--generate needs questions and answers, but {} is plain text",
         command.data.path.string());
  if (command.data.long_examples == LongExamples::cut)
    fail(ErrorCode::invalid_argument,
         "--generate needs whole answers: use --long-examples drop, and not cut");
}

// It gets the same prompts, in the tuned model's template.
std::vector<GivenAnswer> answers_of(std::filesystem::path folder, const Quiz& quiz,
                                    const Tokenizer& tokenizer, const Backends& backends) {
  std::optional<std::filesystem::path> no_adapter;
  locate(folder, no_adapter, ModelFiles::weights);
  const ModelText earlier{folder};
  for (const Question& question : quiz.questions()) {
    check_prompt(question.prompt, earlier.config);
    if (earlier.tokenizer.decode(question.prompt) != tokenizer.decode(question.prompt))
      fail(ErrorCode::invalid_argument, "--before {} has another tokenizer: give the model that was tuned",
           folder.string());
  }
  return quiz.answers(load_frozen_weights(folder, backends), nullptr, backends, "before tuning");
}

}  // namespace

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
  if (command.generates) check_has_questions(command, data);
  check_memory(
      frozen_bytes(command.model, backends) +
          npu_copy_bytes(text.config, backends.main, Directions::forward) +
          Model::activation_bytes(text.config, sequences.largest_pass(command.batch), Keeps::nothing),
      "evaluation", "lower --batch or --context");

  std::optional<Quiz> quiz;
  QuizResults results;
  if (command.generates) results.questions = quiz.emplace(text, data, sequences).questions();
  if (quiz && command.before) results.before = answers_of(*command.before, *quiz, text.tokenizer, backends);

  const FrozenModel frozen(text, command.adapter, backends);
  const double loss = mean_loss(frozen, backends, sequences, command.batch);
  if (quiz && std::isfinite(loss)) {
    if (frozen.adapter && !command.before)
      results.before = quiz->answers(frozen.weights, nullptr, backends, "before tuning");
    results.after = quiz->answers(frozen.weights, frozen.adapter_or_null(), backends, "after tuning");
  }
  print_evaluation(loss, sequences.scored_count(), data.notes, results, backends.main, command.json);
  return std::isfinite(loss) ? ExitStatus::done : ExitStatus::not_finite;
}

}  // namespace finetune::cli
