// Each subcommand is a plain struct of options and an execute() in a file of its own. main.cpp alone knows
// the parser. Bad input is reported by throwing an Error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/context_flags.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/npy.hpp"
#include "xdna_gemm/tune.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::cli {

enum class ExitStatus { done = 0, check_failed = 1, bad_input = 2 };

// A model and its training step. Only what was given is set; target.hpp has the defaults.
struct ModelFlags {
  std::optional<std::string> name;
  std::optional<Index> layers;  // these three replace a named model's own
  std::optional<Index> channels;
  std::optional<Index> vocabulary;
  std::optional<Index> tokens;  // in place of a batch and a context
  std::optional<Index> batch;
  std::optional<Index> context;
  std::optional<Index> lora_rank;

  bool resizes() const { return layers || channels || vocabulary; }
};

struct PlanCommand {
  std::vector<std::string> targets;  // one at most
  DesignFlags design;
  ModelFlags model;
  std::optional<bool> transfers;
  std::optional<std::string> stream_path;
  std::optional<std::string> html_path;
  bool tune = false;
  KeptChoices given;
  bool json = false;
};

struct RunCommand {
  std::string a_path;
  std::string b_path;
  std::string output_path;
  std::optional<std::string> c_path;
  std::optional<std::string> bias_path;
  float alpha = 1;
  float beta = 1;  // only with c_path
  bool gelu = false;
  NpyIntegers integers = NpyIntegers::refused;
  ContextFlags context;
  bool json = false;
};

// What the subject is compared with. Whatever is not given follows the subject.
struct BaselineFlags {
  std::optional<std::string> backend;
  std::optional<std::string> format;
  std::optional<std::string> device;
  std::optional<std::string> rounding;
};

struct ValidateCommand {
  std::vector<std::string> targets;
  ModelFlags model;
  std::optional<std::string> weights_path;
  std::vector<std::string> input_paths;  // A and B, or none
  NpyIntegers integers = NpyIntegers::refused;
  std::uint64_t seed = 1;
  std::optional<double> warm_up_seconds;
  ContextFlags context;
  BaselineFlags against;
  bool json = false;
};

struct GoldenCommand {
  std::vector<std::string> shapes;
  std::optional<std::string> manifest;
  std::vector<std::string> input_paths;  // A and B, or none
  NpyIntegers integers = NpyIntegers::refused;
  std::filesystem::path output_path;
  std::string values = "random";
  std::uint64_t seed = 1;
  std::string c_type = "f32";
  DesignFlags design;
  int threads = 0;
  bool json = false;
};

struct CheckCommand {
  std::vector<std::string> paths;  // A, B and C, or a golden folder and C
  NpyIntegers integers = NpyIntegers::refused;
  std::optional<std::string> c_type;
  std::optional<std::string> html_path;
  DesignFlags design;
  int threads = 0;
  bool json = false;
};

struct ManifestCommand {
  std::vector<std::string> targets;
  ModelFlags model;
  DesignFlags design;
  KeptChoices given;
  bool tune = false;
  std::string toolchain = "builtin";
  bool narrow = false;
  std::optional<std::string> output_path;
  bool json = false;
};

struct EstimateCommand {
  std::vector<std::string> targets;  // one at most
  ModelFlags model;
  ContextFlags machine;  // only its design, threads and CPU target
  bool json = false;
};

struct BundleCommand {
  std::string xclbin_path;
  std::vector<std::string> stream_paths;
  std::string output_path;
  std::optional<std::string> b_layout;
  std::string rounding{to_string(Design{}.rounding)};
  bool rearms_barrier = false;
  bool json = false;
};

struct DoctorCommand {
  std::string manifest;
  bool json = false;
};

struct InspectCommand {
  std::string path;
  bool json = false;
};

ExitStatus execute(const BundleCommand& command);
ExitStatus execute(const CheckCommand& command);
ExitStatus execute(const DoctorCommand& command);
ExitStatus execute(const EstimateCommand& command);
ExitStatus execute(const GoldenCommand& command);
ExitStatus execute(const InspectCommand& command);
ExitStatus execute(const ManifestCommand& command);
ExitStatus execute(const PlanCommand& command);
ExitStatus execute(const RunCommand& command);
ExitStatus execute(const ValidateCommand& command);

}  // namespace xdna_gemm::cli
