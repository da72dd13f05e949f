// The grammar of xdna-finetune. CLI11 is slow to compile, so no other file includes it.
#include <fmt/ranges.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <memory>
#include <ranges>

#include "cli/commands.hpp"
#include "common/options.hpp"
#include "run/console.hpp"
#include "run/locate.hpp"

namespace finetune::cli {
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

  CLI::Option* list(const char* name, std::vector<std::string>& target, const char* type,
                    const char* help) const {
    return app.add_option(name, target, help)->type_name(type)->delimiter(',')->group(heading);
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
  files.required("--data", data.path, "FILE",
                 "Text or chats: UTF-8, JSON Lines, JSON, CSV, Parquet or llm.c tokens; or a pipe");
  files.choice("--data-format", data.options.kind,
               {{"text", DataKind::text},
                {"jsonl", DataKind::json_lines},
                {"csv", DataKind::table},
                {"parquet", DataKind::parquet},
                {"tokens", DataKind::tokens}},
               "By default the file's extension decides");
  CLI::Option* const text = files.value("--text-column", data.options.text_column, "NAME",
                                        "The column or field that holds the documents; by default text");
  CLI::Option* const prompt = files.value("--prompt-column", data.options.prompt_column, "NAME",
                                          "The column or field that holds the questions");
  CLI::Option* const answer =
      files.value("--answer-column", data.options.answer_column, "NAME", "The one that holds their answers");
  prompt->needs(answer)->excludes(text);
  answer->needs(prompt);
  files.flag("--split-blank-lines", data.options.split_blank_lines,
             "End a document at each blank line of a text");
}

void declare_lengths(const Group& group, DataFlags& data) {
  group.value("--context", data.context, "N", "Tokens in a sequence; by default 64, or all of an example");
  group.choice("--long-examples", data.long_examples,
               {{"refuse", LongExamples::refuse}, {"drop", LongExamples::drop}, {"cut", LongExamples::cut}},
               "What to do with those that are longer than the context; by default refuse");
}

void declare(CLI::App& app, BackendFlags& backend) {
  declare(app, backend.context);
  app.get_option("--npu-share")
      ->description("The NPU's share of C's columns; by default auto on a real one, and otherwise 1");
  Group{app, "Backend"}.list("--layer-format", backend.layer_formats, "LAYER=FORMAT",
                             "Layers that run on the CPU in another format, such as lm_head=bf16, which is "
                             "GPT-2's default under bfp16");
}

void declare(const Group& training, Settings& settings, Pace& pace) {
  training.value("--batch", settings.batch, "N", "Sequences in a pass");
  training.value("--accumulate", settings.accumulate, "N", "Passes in a step");
  training.value("--lr", pace.learning_rate, "X",
                 "AdamW's peak learning rate; by default 1e-4, or 5e-4 with LoRA");
  training.value("--weight-decay", settings.weight_decay, "X", "On every parameter");
  training.value("--warmup", pace.warmup_steps, "N",
                 "Steps in which the rate climbs to its peak; by default 0, or 3 with LoRA");
  training.choice("--decay", settings.decay,
                  {{"none", Decay::none}, {"linear", Decay::linear}, {"cosine", Decay::cosine}},
                  "How the rate falls after the warm-up; by default it does not");
  training.value("--clip", pace.clip, "X",
                 "The largest norm of the gradient; by default inf, or 1 with LoRA");
  training.value("--seed", settings.seed, "N", "For the order of the data, and the samples");
  training.flag("!--no-shuffle", settings.shuffle, "Take the sequences in the file's order");
  training.flag("--repeat-batch", settings.repeat_batch, "Train on the data's first batch at every step");
  training.flag("--recompute", settings.recompute, "Save memory by running each block's forward pass twice");
}

void declare_validation(const Group& group, TrainCommand& command) {
  group.value("--validation-data", command.validation_data, "FILE",
              "Like --data, which then holds nothing out");
  group.value("--validation-tokens", command.settings.validation_tokens, "N",
              "Held out from the data's end; by default a tenth, up to 1024");
  group.count("--validate-every", command.settings.validate_every, 1,
              "Steps between validations; by default only at both ends");
  group.flag("--keep-best", command.settings.keep_best,
             "Save the step with the least validation loss, not the last");
}

void declare_lora(const Group& lora, TrainCommand& command) {
  CLI::Option* const rank =
      lora.value("--lora-rank", command.lora_rank, "N", "Freeze the model, and train adapters of this rank");
  lora.value("--lora-alpha", command.lora_alpha, "X",
             "They are scaled by this over the rank; by default twice the rank")
      ->needs(rank);
  lora.list("--lora-targets", command.lora_targets, "NAMES", "Such as q_proj,v_proj; by default all-linear")
      ->needs(rank);
  lora.value("--adapter", command.adapter, "DIR", "Train this adapter further, instead of a new one")
      ->excludes(rank);
}

void declare(CLI::App& app, TrainCommand& command) {
  const Group files{app, "Files"};
  declare(files, command.data);
  files
      .value("--out", command.out, "DIR",
             "Where the model or adapter, and the checkpoint, go; by default finetuned, then finetuned-2 and "
             "so on")
      ->default_str("");
  app.parse_complete_callback([&app, &command] {
    if (app.count("--out") == 0) command.out = default_out(command.resume || command.overwrite);
  });
  files.value("--log", command.log, "FILE", "JSON Lines, with one object for each step");
  files.count("--save-every", command.save_every_steps, 1,
              "Steps between saves; by default ten minutes' worth");
  CLI::Option* const resume = files.flag("--resume", command.resume, "Go on from the checkpoint in --out");
  files.flag("--allow-new-data", command.allow_new_data, "Resume though the data is not the checkpoint's")
      ->needs(resume);
  files
      .flag("--overwrite", command.overwrite,
            "Replace the run in --out and the log, and rename others' files that are in the way")
      ->excludes(resume);
  const Group training{app, "Training"};
  CLI::Option* const steps = training.value("--steps", command.steps, "N", "Updates of the weights");
  training.value("--epochs", command.epochs, "X", "Passes over the data, instead of --steps")
      ->excludes(steps);
  declare_lengths(training, command.data);
  declare(training, command.settings, command.pace);
  declare_lora({app, "LoRA"}, command);
  declare_validation({app, "Validation"}, command);
  const Group samples{app, "Samples"};
  samples.count("--sample-tokens", command.sample_tokens, 0, "Show this much text from before and after");
  samples.value("--prompt", command.prompt, "TEXT", "How the samples start or, with chats, what they answer");
  declare(app, command.backend);
}

void declare(CLI::App& app, EvalCommand& command) {
  const Group files{app, "Files"};
  files.value("--adapter", command.adapter, "DIR", "A LoRA adapter, from train or from PEFT");
  declare(files, command.data);
  const Group group{app, "Evaluation"};
  group.value("--batch", command.batch, "N", "Sequences in a pass");
  declare_lengths(group, command.data);
  group.count("--tokens", command.max_tokens, 1, "Stop after this many; by default at the file's end");
  CLI::Option* const generates =
      group.flag("--generate", command.generates,
                 "Also answer each question, before and after tuning, and count exact matches");
  group
      .value("--before", command.before, "MODEL",
             "The model before tuning; by default the one under --adapter")
      ->needs(generates);
  declare(app, command.backend);
}

void declare(const Group& group, Sampling& sampling) {
  group.count("--tokens", sampling.tokens, 1, "The most tokens to add");
  group.value("--temperature", sampling.temperature, "X", "0 always takes the likeliest token");
  group.count("--top-k", sampling.top_k, 0, "Choose among this many tokens; 0 for all");
  group.value("--top-p", sampling.top_p, "X", "Of those, the fewest that have this much of the probability");
  group.value("--seed", sampling.seed, "N", "The same seed gives the same text");
}

void declare(CLI::App& app, GenerateCommand& command) {
  Group{app, "Files"}.value("--adapter", command.adapter, "DIR", "A LoRA adapter, from train or from PEFT");
  const Group group{app, "Sampling"};
  group.value("--prompt", command.prompt, "TEXT", "The text to continue; by default a new document");
  CLI::Option* const chat =
      group.flag("--chat", command.chat, "Answer the prompt, through the model's chat template");
  group.value("--system", command.system, "TEXT", "The chat's system prompt; by default the template's")
      ->needs(chat);
  declare(group, command.sampling);
  declare(app, command.backend);
}

void declare(CLI::App& app, ChatCommand& command) {
  Group{app, "Files"}.value("--adapter", command.adapter, "DIR", "A LoRA adapter, from train or from PEFT");
  const Group group{app, "Sampling"};
  group.value("--system", command.system, "TEXT", "The system prompt; by default the template's");
  declare(group, command.sampling);
  declare(app, command.backend);
}

void declare(CLI::App& app, ShowCommand& command) {
  Group{app, "Files"}.value("--adapter", command.adapter, "DIR", "A LoRA adapter, for its chat template");
  declare({app, "Files"}, command.data);
  const Group group{app, "Example"};
  group.count("--example", command.number, 1, "Which one, counting from 1");
  declare_lengths(group, command.data);
}

void declare(CLI::App& app, MergeCommand& command) {
  const Group files{app, "Files"};
  files.required("--adapter", command.adapter, "DIR", "A LoRA adapter, from train or from PEFT");
  files.required("--out", command.out, "DIR", "Where the merged model goes");
  files.choice("--dtype", command.type,
               {{"f32", xdna_gemm::ElementType::f32}, {"bf16", xdna_gemm::ElementType::bf16}},
               "By default f32, since bf16 rounds a part of the adapter away");
  files.flag("--overwrite", command.overwrite,
             "Replace a model in --out, and rename others' files that are in the way");
}

void declare(CLI::App& app, ExportCommand& command) {
  const Group files{app, "Files"};
  files.value("--adapter", command.adapter, "DIR", "A LoRA adapter to merge in, from train or from PEFT");
  files.required("--out", command.out, "FILE", "Such as model.gguf; a Modelfile for Ollama goes beside it");
  files.choice("--dtype", command.type,
               {{"f16", GgufType::f16}, {"q8_0", GgufType::q8_0}, {"f32", GgufType::f32}},
               "By default f16; q8_0 is half the size");
  files.flag("--overwrite", command.overwrite, "Replace the file and the Modelfile if they exist");
}

void declare(CLI::App& app, TokenizeCommand& command) {
  const Group files{app, "Files"};
  declare(files, command.data);
  files.required("-o,--output", command.output, "FILE", "An llm.c token file, best named *.bin");
  files.flag("--overwrite", command.overwrite, "Replace the output if it exists");
}

template <class Command>
void locate_folders(Command& command, ModelFiles files) {
  std::optional<std::filesystem::path> adapter;
  constexpr bool takes_adapter = requires { command.adapter; };
  if constexpr (takes_adapter) adapter = command.adapter;
  locate(command.model, adapter, files);
  if constexpr (takes_adapter) {
    if (adapter) command.adapter = *adapter;
  }
}

template <class Command>
void add_command(CLI::App& app, ExitStatus& status, const char* name, const char* summary,
                 ModelFiles files = ModelFiles::weights) {
  const auto command = std::make_shared<Command>();
  CLI::App& parser = *app.add_subcommand(name, summary);
  parser.add_flag("--json", command->json, "Print JSON instead of text");
  Group{parser, "Files"}
      .value("--model", command->model, "MODEL",
             "A Hugging Face folder, or a name on the hub; by default the adapter's base model")
      ->default_str("");
  declare(parser, *command);
  parser.callback([command, files, &status] {
    locate_folders(*command, files);
    status = execute(*command);
  });
}

ExitStatus dispatch(int argc, char** argv) {
  ExitStatus status = ExitStatus::done;
  CLI::App app("Fine-tunes language models, with xdna-gemm for their matrix products.", "xdna-finetune");
  app.set_version_flag("--version", fmt::format("xdna-finetune {}\nCPU targets: {}", xdna_gemm::version(),
                                                fmt::join(xdna_gemm::cpu_targets(), " ")));
  app.require_subcommand(0, 1);
  add_command<TrainCommand>(app, status, "train", "Fine-tune a model on a file");
  add_command<EvalCommand>(app, status, "eval", "Measure a model's loss and perplexity on a file");
  add_command<GenerateCommand>(app, status, "generate", "Continue or answer a prompt");
  add_command<ChatCommand>(app, status, "chat", "Hold a conversation with a model");
  add_command<ShowCommand>(app, status, "show",
                           "Print an example as the model will see it, with the scored part marked",
                           ModelFiles::tokenizer);
  add_command<MergeCommand>(app, status, "merge", "Fold an adapter into its model");
  add_command<ExportCommand>(app, status, "export", "Write a GGUF file, for llama.cpp and Ollama");
  add_command<TokenizeCommand>(app, status, "tokenize", "Turn a file into llm.c's tokens",
                               ModelFiles::tokenizer);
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

// Reading a mapped file past its end raises SIGBUS. No result is being written then.
void report_lost_pages(int /*signal*/) {
  static std::atomic_flag reported;
  while (reported.test_and_set()) pause();  // another thread is ending the process
  constexpr std::string_view message =
      "\nxdna-finetune: the model's file was cut short, or its disk failed, while its weights were in use: "
      "leave it alone until the command has ended, or replace it with mv\n";
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  _exit(static_cast<int>(ExitStatus::bad_input));
}

}  // namespace
}  // namespace finetune::cli

int main(int argc, char** argv) {
  using namespace finetune::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // so that `ulimit -f` acts as a full disk does
  std::signal(SIGBUS, report_lost_pages);
  try {
    return static_cast<int>(dispatch(argc, argv));
  } catch (const std::bad_alloc&) {
    finetune::note(
        "xdna-finetune: out of memory: lower --batch or --context, use a smaller model or less data, "
        "or allow more memory");
  } catch (const std::exception& error) {
    finetune::note(fmt::format("xdna-finetune: {}", error.what()));
  }
  return static_cast<int>(ExitStatus::bad_input);
}
