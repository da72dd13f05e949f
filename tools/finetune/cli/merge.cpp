// xdna-finetune merge: a model and its adapter as one plain model.
#include "train/merge.hpp"

#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "run/console.hpp"
#include "train/adapter.hpp"
#include "train/model_folder.hpp"
#include "train/output_folder.hpp"

namespace finetune::cli {
namespace {

// PEFT saves a template with an adapter, but no end token. Without a template no tokenizer is needed.
ChatChanges chat_changes(const MergeCommand& command) {
  const std::vector<Token> named = read_end_tokens(command.adapter);
  ChatChanges changes{.end_tokens = {named.begin(), named.end()}};
  if (!has_chat_template(command.adapter)) return changes;
  const ChatTemplate chat = chat_template_of(command.model, command.adapter, Tokenizer(command.model));
  if (chat.folder() == command.adapter) changes.template_folder = command.adapter;
  if (chat.folder() == command.adapter || named.empty()) changes.end_tokens.insert(chat.end_of_turn());
  return changes;
}

}  // namespace

ExitStatus execute(const MergeCommand& command) {
  const Config config = read_config(command.model);
  check_no_other_adapter(command.model, command.adapter);
  const Parameters adapter = load_adapter(command.adapter, config, command.model);
  const OutputFolder out(command.out, command.model, config, adapter_files(command.adapter), note,
                         chat_changes(command), command.type);
  if (!command.overwrite) {
    out.check_no_foreign_files();
    out.check_no_result();
  }
  Parameters weights = load_weights(command.model);
  const double bf16_error = merge_adapter(adapter, weights);
  out.save_model(weights, true);
  std::filesystem::remove(out.checkpoint());  // of the run that was replaced, which --resume would bring back
  print_merge(command.out, command.type, bf16_error, command.json);
  return ExitStatus::done;
}

}  // namespace finetune::cli
