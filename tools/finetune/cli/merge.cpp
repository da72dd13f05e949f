// xdna-finetune merge: a model and its adapter as one plain model.
#include "train/merge.hpp"

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/report.hpp"
#include "train/adapter.hpp"
#include "train/model_folder.hpp"
#include "train/output_folder.hpp"

namespace finetune::cli {

ExitStatus execute(const MergeCommand& command) {
  const Config config = read_config(command.model);
  const Parameters adapter = load_adapter(command.adapter, config);
  const OutputFolder out(command.out, command.model, config, adapter_files(command.adapter), note,
                         command.type);
  if (!command.overwrite) {
    out.check_no_foreign_files();
    out.check_no_result();
  }
  Parameters weights = load_weights(command.model);
  const double bf16_error = merge_adapter(adapter, weights);
  out.save_model(weights, true);
  print_merge(command.out, command.type, bf16_error, command.json);
  return ExitStatus::done;
}

}  // namespace finetune::cli
