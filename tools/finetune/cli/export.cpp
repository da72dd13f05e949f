// xdna-finetune export: a GGUF file and a Modelfile, and the commands that run them.
#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "common/outputs.hpp"
#include "common/progress.hpp"
#include "common/shell.hpp"
#include "run/console.hpp"
#include "run/stop_signals.hpp"
#include "train/adapter.hpp"
#include "train/output_folder.hpp"

namespace finetune::cli {
namespace {

namespace fs = std::filesystem;
using xdna_gemm::cli::shell_word;

void check_outputs(const ExportCommand& command) {
  if (!command.out.has_filename() || fs::is_directory(command.out))
    fail(ErrorCode::invalid_argument, "--out must name a file, such as {}",
         (command.out / "model.gguf").string());
  std::vector<fs::path> kept = model_files(command.model);
  if (command.adapter) {
    for (const auto& files : {adapter_files(*command.adapter), tokenizer_files(*command.adapter)})
      kept.insert(kept.end(), files.begin(), files.end());
    kept.push_back(*command.adapter / generation_config_name);
  }
  kept.push_back(command.model / "model.safetensors.index.json");
  const fs::path modelfile = modelfile_beside(command.out);
  xdna_gemm::cli::refuse_overwriting(modelfile, kept);
  kept.push_back(modelfile);
  xdna_gemm::cli::refuse_overwriting(command.out, kept);
  if (command.overwrite) return;
  xdna_gemm::cli::refuse_existing(command.out);
  if (fs::exists(modelfile))
    fail(ErrorCode::invalid_argument, "{} already exists: choose another folder, or add --overwrite",
         modelfile.string());
}

// The file's, or its folder's for a model.gguf. Ollama takes only plain names.
std::string ollama_name(const fs::path& gguf) {
  constexpr std::size_t max_name_bytes = 80;
  const fs::path named = gguf.stem() == "model" ? gguf.parent_path().filename() : gguf.stem();
  std::string name = named.string().substr(0, max_name_bytes);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '_'; },
      '-');
  name.erase(0, name.find_first_not_of("-."));
  return name.empty() ? "finetuned" : name;
}

RunCommands run_commands(const ExportCommand& command, const ExportReport& report, bool is_chat) {
  const std::string out = shell_word(command.out.string());
  RunCommands commands{is_chat ? fmt::format("llama-cli -m {} --temp 0", out)
                               : fmt::format("llama-completion -m {} -n 100 -p 'Once upon a time'", out)};
  if (report.modelfile) {
    commands.ollama = fmt::format("ollama create {0} -f {1} && ollama run {0}", ollama_name(command.out),
                                  shell_word(report.modelfile->string()));
  }
  return commands;
}

}  // namespace

ExitStatus execute(const ExportCommand& command) {
  const ModelText model{command.model, command.adapter};
  check_outputs(command);
  const StopSignals signals;
  ExportReport report;
  try {
    xdna_gemm::cli::Progress line("Reading the model");
    report = export_gguf(model, command.out, command.type, [&](double share) {
      if (StopSignals::received() != 0) fail(ErrorCode::io, "stopped");
      line.set(fmt::format("Exporting: {:.0f}%", 100 * share));
    });
  } catch (const xdna_gemm::Error&) {  // the signal may have ended the helper first
    if (StopSignals::received() == 0) throw;
    note("Stopped, with nothing written");
    return static_cast<ExitStatus>(128 + StopSignals::received());
  }
  print_export(command.out, command.type, report, run_commands(command, report, model.chat.exists()),
               command.json);
  return ExitStatus::done;
}

}  // namespace finetune::cli
