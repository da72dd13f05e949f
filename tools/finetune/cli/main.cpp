// The grammar of xdna-finetune. CLI11 is slow to compile, so no other file includes it.
#include <fmt/ranges.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <memory>
#include <ranges>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "tools/common/options.hpp"

namespace gpt2::cli {
namespace {

using xdna_gemm::cli::add_option;
using xdna_gemm::cli::declare;

// Declares options under one heading of the help.
struct Group {
  CLI::App& app;
  const char* heading;

  template <class T>
  CLI::Option* value(const char* name, T& target, const char* type, const char* help) const {
    return add_option(app, name, target, help)->type_name(type)->capture_default_str()->group(heading);
  }

  template <class T>
  CLI::Option* count(const char* name, T& target, Index least, const char* help) const {
    return value(name, target, "N", help)->check(CLI::Range(least, Index{1'000'000'000}).description(""));
  }

  CLI::Option* required(const char* name, std::filesystem::path& target, const char* type,
                        const char* help) const {
    return value(name, target, type, help)->default_str("")->required();
  }

  CLI::Option* flag(const char* name, bool& target, const char* help) const {
    return app.add_flag(name, target, help)->group(heading);
  }

  template <class Enum>
  void choice(const char* name, Enum& target, const std::map<std::string, Enum>& names,
              const char* help) const {
    const auto assign = [&target, names](const std::string& chosen) { target = names.at(chosen); };
    const auto keys = std::views::keys(names);
    app.add_option_function<std::string>(name, assign, help)
        ->check(CLI::IsMember(std::vector<std::string>(keys.begin(), keys.end())))
        ->type_name("NAME")
        ->group(heading);
  }
};

void declare(const Group& files, DataFlags& data) {
  files.required("--data", data.path, "FILE", "UTF-8 text, JSON Lines, CSV or llm.c tokens; or a pipe");
  files.choice("--data-format", data.options.kind,
               {{"text", DataKind::text},
                {"jsonl", DataKind::json_lines},
                {"csv", DataKind::table},
                {"tokens", DataKind::tokens}},
               "By default the file's extension decides");
  files.value("--text-column", data.options.text_column, "NAME",
              "The column or field that holds the documents; by default text");
  files.flag("--split-blank-lines", data.options.split_blank_lines,
             "End a document at each blank line of a text");
}

void declare(const Group& training, Settings& settings) {
  training.value("--steps", settings.steps, "N", "Updates of the weights")->default_str("")->required();
  training.value("--batch", settings.batch, "N", "Sequences in a pass");
  training.value("--context", settings.context, "N", "Tokens in a sequence");
  training.value("--accumulate", settings.accumulate, "N", "Passes in a step");
  training.value("--lr", settings.learning_rate, "X", "AdamW's peak learning rate");
  training.value("--weight-decay", settings.weight_decay, "X", "On every parameter");
  training.value("--warmup", settings.warmup_steps, "N", "Steps in which the rate climbs to its peak");
  training.choice("--decay", settings.decay,
                  {{"none", Decay::none}, {"linear", Decay::linear}, {"cosine", Decay::cosine}},
                  "How the rate falls after the warm-up; by default it does not");
  training.value("--clip", settings.clip, "X", "The largest norm of the gradient; by default any");
  training.value("--seed", settings.seed, "N", "For the order of the data, and the samples");
  training.flag("!--no-shuffle", settings.shuffle, "Take the sequences in the file's order");
  training.flag("--repeat-batch", settings.repeat_batch, "Train on the data's first batch at every step");
  training.value("--validation-tokens", settings.validation_tokens, "N",
                 "Held out from the data's end; by default a tenth, up to 1024");
}

void declare(CLI::App& app, TrainCommand& command) {
  const Group files{app, "Files"};
  declare(files, command.data);
  files.required("--out", command.out, "DIR", "Where the model and the checkpoint go");
  files.value("--log", command.log, "FILE", "JSON Lines, with one object for each step");
  files.count("--save-every", command.save_every_steps, 1,
              "Steps between saves; by default ten minutes' worth");
  CLI::Option* const resume = files.flag("--resume", command.resume, "Go on from the checkpoint in --out");
  files
      .flag("--overwrite", command.overwrite,
            "Replace the run in --out at once, and rename others' files that are in the way")
      ->excludes(resume);
  declare({app, "Training"}, command.settings);
  const Group samples{app, "Samples"};
  samples.count("--sample-tokens", command.sample_tokens, 0, "Show this much text from before and after");
  samples.value("--prompt", command.prompt, "TEXT", "How the samples start");
  declare(app, command.context);
}

void declare(CLI::App& app, EvalCommand& command) {
  declare({app, "Files"}, command.data);
  const Group group{app, "Evaluation"};
  group.value("--batch", command.batch, "N", "Sequences in a pass");
  group.value("--context", command.context_tokens, "N", "Tokens in a sequence");
  group.count("--tokens", command.max_tokens, 1, "Stop after this many; by default at the file's end");
  declare(app, command.context);
}

void declare(CLI::App& app, GenerateCommand& command) {
  const Group group{app, "Sampling"};
  group.value("--prompt", command.prompt, "TEXT", "The text to continue; by default a new document");
  group.count("--tokens", command.sampling.tokens, 1, "The most tokens to add");
  group.value("--temperature", command.sampling.temperature, "X", "0 always takes the likeliest token");
  group.count("--top-k", command.sampling.top_k, 0, "Choose among this many tokens; 0 for all");
  group.value("--seed", command.sampling.seed, "N", "The same seed gives the same text");
  declare(app, command.context);
}

void declare(CLI::App& app, TokenizeCommand& command) {
  const Group files{app, "Files"};
  declare(files, command.data);
  files.required("-o,--output", command.output, "FILE", "An llm.c token file, best named *.bin");
}

template <class Command>
void add_command(CLI::App& app, ExitStatus& status, const char* name, const char* summary) {
  const auto command = std::make_shared<Command>();
  CLI::App& parser = *app.add_subcommand(name, summary);
  parser.add_flag("--json", command->json, "Print JSON instead of text");
  Group{parser, "Files"}.required("--model", command->model, "DIR", "A GPT-2 in a Hugging Face folder");
  declare(parser, *command);
  parser.callback([command, &status] { status = execute(*command); });
}

ExitStatus dispatch(int argc, char** argv) {
  ExitStatus status = ExitStatus::done;
  CLI::App app("Fine-tunes GPT-2, with xdna-gemm for its matrix products.", "xdna-finetune");
  app.set_version_flag("--version", fmt::format("xdna-finetune {}\nCPU targets: {}", xdna_gemm::version(),
                                                fmt::join(xdna_gemm::cpu_targets(), " ")));
  app.require_subcommand(0, 1);
  add_command<TrainCommand>(app, status, "train", "Fine-tune a model on a file");
  add_command<EvalCommand>(app, status, "eval", "Measure a model's loss and perplexity on a file");
  add_command<GenerateCommand>(app, status, "generate", "Continue a prompt");
  add_command<TokenizeCommand>(app, status, "tokenize", "Turn a file into llm.c's tokens");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::done : ExitStatus::bad_input;
  }
  if (app.get_subcommands().empty()) {
    note(app.help());
    return ExitStatus::bad_input;
  }
  if (status == ExitStatus::done && std::ferror(stdout) != 0)
    fail(ErrorCode::io, "cannot write to standard output");
  return status;
}

}  // namespace
}  // namespace gpt2::cli

int main(int argc, char** argv) {
  using namespace gpt2::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // so that `ulimit -f` acts as a full disk does
  try {
    return static_cast<int>(dispatch(argc, argv));
  } catch (const std::bad_alloc&) {
    note("xdna-finetune: out of memory: lower --batch or --context, or use a smaller model");
  } catch (const std::exception& error) {
    note(fmt::format("xdna-finetune: {}", error.what()));
  }
  return static_cast<int>(ExitStatus::bad_input);
}
