// xdna-finetune show: one example as the model will see it.
#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "train/batches.hpp"

namespace finetune::cli {

ExitStatus execute(const ShowCommand& command) {
  const ModelText text{command.model, command.adapter};
  const Dataset data = command.data.read_for(text, command.data.path);
  const Sequences sequences = Sequences::first_of(data, command.data.context_of(data));
  if (command.number > sequences.size()) {
    fail(ErrorCode::invalid_argument, "--example is {}, but {} has {}", command.number,
         command.data.path.string(), sequences.size());
  }
  print_example(sequences.example(command.number - 1), command.number, sequences.size(), data.notes,
                text.tokenizer, command.json);
  return ExitStatus::done;
}

}  // namespace finetune::cli
