// The grammar of xdna-gemm. CLI11 is slow to compile, so no other file includes it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>
#include <cstdio>
#include <memory>

#include "common/options.hpp"
#include "gemm/commands.hpp"
#include "xdna_gemm/doctor.hpp"
#include "xdna_gemm/error.hpp"

namespace xdna_gemm::cli {
namespace {

using cli::declare;

CLI::Option* add_model_option(CLI::App& app, const char* name, auto& value, const char* help) {
  return add_option(app, name, value, help)->type_name("N")->group("Model");
}

void declare_step(CLI::App& app, ModelFlags& model) {
  add_model_option(app, "--batch", model.batch, "Sequences in a step; 4 by default");
  add_model_option(app, "--context", model.context, "Tokens in a sequence; 64 by default");
  add_model_option(app, "--lora-rank", model.lora_rank, "Tune with LoRA, so that the weights have no dW")
      ->type_name("R")
      ->check(CLI::Range(Index{1}, max_dimension).description(""));
}

void declare(CLI::App& app, ModelFlags& model) {
  add_model_option(app, "--model", model.name,
                   "gpt2 (the default), gpt2-medium, gpt2-large, gpt2-xl, distilgpt2, a hub name or a path")
      ->type_name("NAME");
  add_model_option(app, "--layers", model.layers, "Replaces a named model's number of layers");
  add_model_option(app, "--channels", model.channels, "Replaces a named model's width");
  add_model_option(app, "--vocabulary", model.vocabulary, "Replaces a named model's vocabulary size");
  declare_step(app, model);
  add_model_option(app, "--tokens", model.tokens, "Tokens in a step: batch x context")
      ->excludes("--batch", "--context");
}

CLI::Option* declare_one_target(CLI::App& app, std::vector<std::string>& targets, const char* help) {
  return app.add_option_function<std::string>(
      "target", [&targets](const std::string& word) { targets = {word}; }, help);
}

CLI::Option* declare(CLI::App& app, NpyIntegers& integers) {
  return app.add_flag_callback(
      "--uint16-is-bf16", [&integers] { integers = NpyIntegers::bf16_bits; },
      "An .npy file of uint16 or int16 holds the bits of bf16 values");
}

KeptChoices given_choices(const CLI::App& app) {
  return {.tile = app.count("--tile") > 0,
          .columns = app.count("--columns") > 0,
          .b_layout = app.count("--b-layout") > 0,
          .c_buffers = app.count("--c-buffers") > 0,
          .dataflow = app.count("--dataflow") > 0};
}

void declare(CLI::App& app, PlanCommand& plan) {
  CLI::Option* target = declare_one_target(
      app, plan.targets,
      "A shape such as 256x768x2304, a model such as gpt2, a hub name, a config.json, or a manifest");
  app.add_flag("--transfers,!--no-transfers", plan.transfers,
               "List the shims' schedule; by default only for one shape with --json");
  add_option(app, "--stream", plan.stream_path,
             "Write the first launch's instruction stream, for a default placement")
      ->type_name("FILE");
  add_option(app, "--html", plan.html_path, "Write the plan as a web page; with --tune, the best design's")
      ->type_name("FILE");
  app.add_flag("--tune", plan.tune, "Rank designs by estimated time, keeping the Design options given")
      ->excludes("--stream", "--transfers");
  declare(app, plan.design);
  declare(app, plan.model);
  target->type_name("MxKxN|MODEL|PATH")->excludes("--model");
  app.parse_complete_callback([&app, &plan] { plan.given = given_choices(app); });
}

void declare(CLI::App& app, RunCommand& command) {
  add_option(app, "A", command.a_path, "An M x K matrix")->type_name("FILE")->required();
  add_option(app, "B", command.b_path, "A K x N matrix")->type_name("FILE")->required();
  add_option(app, "-o,--output", command.output_path, "Where the float32 result goes")
      ->type_name("FILE")
      ->required();
  add_option(app, "--alpha", command.alpha, "Scales A B")->capture_default_str();
  CLI::Option* const c =
      add_option(app, "--add", command.c_path, "An M x N matrix to add")->type_name("FILE");
  add_option(app, "--beta", command.beta, "Scales the matrix that is added")->capture_default_str()->needs(c);
  add_option(app, "--bias", command.bias_path, "N values to add to every row")->type_name("FILE");
  app.add_flag("--gelu", command.gelu, "Apply GPT-2's GELU last");
  declare(app, command.integers);
  declare(app, command.context);
}

void declare(CLI::App& app, ValidateCommand& command) {
  CLI::Option* const targets =
      add_option(
          app, "targets", command.targets,
          "Shapes, a model such as gpt2, a hub name, a config.json, a folder with weights, or a manifest")
          ->type_name("MxKxN|MODEL|PATH");
  CLI::Option* const weights =
      add_option(app, "--weights", command.weights_path, "A model's folder, or its safetensors file")
          ->type_name("PATH")
          ->excludes(targets);
  CLI::Option* const inputs =
      add_option(app, "--inputs", command.input_paths, "A.npy and B.npy, instead of built-in data")
          ->type_name("FILE")
          ->expected(2)
          ->excludes(targets)
          ->excludes(weights);
  declare(app, command.integers)->needs(inputs);
  add_option(app, "--seed", command.seed, "For the random inputs and samples")
      ->type_name("N")
      ->capture_default_str();
  add_option(app, "--warm-up", command.warm_up_seconds,
             "Run each size for this long before timing it; 4 on xrt, and else 0")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 3600.0));
  declare(app, command.model);
  app.get_option("--model")->excludes(targets, weights, inputs);
  weights->excludes("--layers", "--channels", "--vocabulary");
  declare(app, command.context);
  const auto add = [&](const char* name, auto& value, const char* help) {
    add_option(app, name, value, help)
        ->type_name("NAME")
        ->group("Baseline (by default f32 on cpu, or exact for xrt)");
  };
  add("--against-backend", command.against.backend, "Compare with this backend");
  add("--against-format", command.against.format, "Compare with this format");
  add("--against-device", command.against.device, "Compare with this device's arithmetic");
  add("--against-rounding", command.against.rounding, "Compare with this rounding of bfp16");
}

void declare(CLI::App& app, GoldenCommand& command) {
  CLI::Option* const shapes =
      add_option(app, "shapes", command.shapes, "Sizes; with several, each gets a folder in DIR")
          ->type_name("MxKxN");
  CLI::Option* const manifest =
      add_option(app, "--manifest", command.manifest, "Write DIR/FAMILY/MxKxN for each of its launches")
          ->type_name("PATH")
          ->excludes(shapes);
  CLI::Option* const inputs = add_option(app, "--inputs", command.input_paths, "Your own A.npy and B.npy")
                                  ->type_name("FILE")
                                  ->expected(2)
                                  ->excludes(shapes, manifest);
  declare(app, command.integers)->needs(inputs);
  add_option(app, "-o,--output", command.output_path, "The folder to write")->type_name("DIR")->required();
  add_option(app, "--values", command.values,
             "random, or integers, which every arithmetic multiplies exactly")
      ->type_name("NAME")
      ->capture_default_str()
      ->excludes(inputs);
  add_option(app, "--seed", command.seed, "For those values")
      ->type_name("N")
      ->capture_default_str()
      ->excludes(inputs);
  add_option(app, "--c-type", command.c_type, "What C's buffer holds: f32 or bf16")
      ->type_name("NAME")
      ->capture_default_str();
  declare(app, command.design);
  declare_threads(app, command.threads);
}

void declare(CLI::App& app, CheckCommand& command) {
  add_option(app, "files", command.paths,
             "A.npy B.npy C, or a golden folder and C; C is .npy or the buffer's raw bytes")
      ->type_name("PATH")
      ->required();
  add_option(app, "--c-type", command.c_type,
             "What raw bytes hold: f32 or bf16; by default their number tells")
      ->type_name("NAME");
  declare(app, command.integers);
  add_option(app, "--html", command.html_path, "Draw the wrong tiles and their cores on a web page")
      ->type_name("FILE");
  declare(app, command.design);
  declare_threads(app, command.threads);
}

void declare(CLI::App& app, ManifestCommand& command) {
  add_option(app, "targets", command.targets,
             "A model such as gpt2, a hub name, a config.json or its folder, or shapes")
      ->type_name("MODEL|PATH|MxKxN");
  add_option(app, "--toolchain", command.toolchain,
             "builtin; whole_array, whose default tile is 32x64x32; or iron, for files built elsewhere")
      ->type_name("NAME")
      ->capture_default_str();
  app.add_flag("--tune", command.tune,
               "Use the design of least estimated time, keeping the Design options given");
  app.add_flag("--narrow", command.narrow, "Add a family for generation and short batches");
  add_option(app, "-o,--output", command.output_path, "Write to this file or folder, not to standard output")
      ->type_name("PATH");
  declare_step(app, command.model);
  declare(app, command.design);
  app.parse_complete_callback([&app, &command] { command.given = given_choices(app); });
}

void declare(CLI::App& app, EstimateCommand& command) {
  declare_one_target(app, command.targets,
                     "A config.json or its folder, a model such as gpt2, a hub name, or a manifest")
      ->type_name("PATH|MODEL");
  declare_step(app, command.model);
  declare(app, command.machine.design);
  declare_cpu(app, command.machine);
}

void declare(CLI::App& app, InspectCommand& command) {
  add_option(app, "file", command.path, "An xclbin, or an insts.bin or insts.txt: raw words or hex lines")
      ->type_name("FILE")
      ->required();
}

void declare(CLI::App& app, BundleCommand& command) {
  add_option(app, "xclbin", command.xclbin_path, "A whole-array GEMM from bf16 to f32")
      ->type_name("FILE")
      ->required();
  add_option(app, "streams", command.stream_paths, "Instruction streams that were compiled with it")
      ->type_name("FILE")
      ->required();
  add_option(app, "-o,--output", command.output_path, "The bundle's folder")->type_name("DIR")->required();
  add_option(app, "--b-layout", command.b_layout, "col or row, where the files do not show it")
      ->type_name("NAME");
  add_option(app, "--rounding", command.rounding, "How a bfp16 kernel rounds: ties_to_even or floor")
      ->type_name("NAME")
      ->capture_default_str();
  app.add_flag("--rearms-barrier", command.rearms_barrier,
               "The cores release their barrier, so one context serves every shape");
}

void declare(CLI::App& app, DoctorCommand& command) {
  add_option(app, "--manifest", command.manifest, "A bundle to check too")->type_name("PATH");
}

template <class Command>
void add_command(CLI::App& app, ExitStatus& status, const char* name, const char* summary) {
  const auto command = std::make_shared<Command>();
  CLI::App& parser = *app.add_subcommand(name, summary);
  declare(parser, *command);
  parser.add_flag("--json", command->json, "Print JSON instead of text");
  parser.callback([command, &status] { status = execute(*command); });
}

ExitStatus dispatch(int argc, char** argv) {
  ExitStatus status = ExitStatus::done;
  CLI::App app("Matrix multiplication for AMD Ryzen AI NPUs.", "xdna-gemm");
  app.set_version_flag("--version", [] {
    return fmt::format("xdna-gemm {}\nCPU targets: {}\nNPU: {}", version(), fmt::join(cpu_targets(), " "),
                       xrt_status());
  });
  // Not required, so that a misspelt command is named in the error.
  app.require_subcommand(0, 1);
  add_command<EstimateCommand>(app, status, "estimate",
                               "Say whether an NPU would speed up a model's training here");
  add_command<PlanCommand>(app, status, "plan", "Show how the NPU runs a shape or a training step");
  add_command<RunCommand>(app, status, "run", "Multiply two .npy matrices");
  add_command<ValidateCommand>(app, status, "validate", "Check and time a backend on a model's products");
  add_command<GoldenCommand>(app, status, "golden", "Write test vectors for your own NPU GEMM");
  add_command<CheckCommand>(app, status, "check",
                            "Judge a C from anywhere, and say where and why it is wrong");
  add_command<ManifestCommand>(app, status, "manifest", "List what to build for an NPU");
  add_command<InspectCommand>(app, status, "inspect",
                              "Describe an xclbin, or list and lint an instruction stream");
  add_command<BundleCommand>(app, status, "bundle", "Make a bundle from files that were built elsewhere");
  add_command<DoctorCommand>(app, status, "doctor", "Check what the NPU needs, and say how to mend it");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::done : ExitStatus::bad_input;
  }
  if (!app.get_subcommands().empty()) return status;
  fmt::print(stderr, "{}", app.help());
  return ExitStatus::bad_input;
}

int report(const char* message, ExitStatus status = ExitStatus::bad_input) {
  std::fprintf(stderr, "xdna-gemm: %s\n", message);
  return static_cast<int>(status);
}

}  // namespace
}  // namespace xdna_gemm::cli

int main(int argc, char** argv) {
  using namespace xdna_gemm::cli;
  // A write past `ulimit -f` then fails, and is cleaned up, like one to a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const ExitStatus status = dispatch(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return report("cannot write to standard output");
    return static_cast<int>(status);
  } catch (const std::bad_alloc&) {
    return report("out of memory: use smaller matrices or files, or allow more memory");
  } catch (const xdna_gemm::Error& error) {
    const bool device_failed = error.code() == xdna_gemm::ErrorCode::device_fault;
    return report(error.what(), device_failed ? ExitStatus::check_failed : ExitStatus::bad_input);
  } catch (const std::exception& error) {
    return report(error.what());
  }
}
