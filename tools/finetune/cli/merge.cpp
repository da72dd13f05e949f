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
  const OutputFolder out(command.out, command.model, config, adapter_files(command.adapter), command.type);
  if (!command.overwrite) {
    out.check_no_foreign_files();
    if (out.holds_own_model()) {
      fail(ErrorCode::invalid_argument, "{} already holds a model: choose another --out, or add --overwrite",
           command.out.string());
    }
  }
  Parameters weights = load_weights(command.model);
  const double bf16_error = merge_adapter(adapter, weights);
  for (const std::filesystem::path& path : out.set_foreign_files_aside())
    note(fmt::format("Kept a file that was in the way as {}", path.string()));
  out.save_model(weights, true);
  print_merge(command.out, command.type, bf16_error, command.json);
  return ExitStatus::done;
}

}  // namespace finetune::cli
