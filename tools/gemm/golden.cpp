// xdna-gemm golden: test vectors for shapes, for a manifest's launches, or for the user's matrices.
#include "xdna_gemm/golden.hpp"

#include "common/outputs.hpp"
#include "common/progress.hpp"
#include "gemm/commands.hpp"
#include "gemm/npy_operands.hpp"
#include "gemm/work.hpp"
#include "support/plan_json.hpp"

namespace xdna_gemm::cli {
namespace {

struct GoldenJob {
  std::filesystem::path folder;
  Shape problem;
  Design design;
};

std::vector<GoldenJob> jobs_of_manifest(const GoldenCommand& command) {
  if (command.design.name || !command.design.given.empty())
    fail(ErrorCode::invalid_argument, "a manifest has its own designs: leave out the Design options");
  std::vector<GoldenJob> jobs;
  for (const Family& family : read_manifest(*command.manifest).families) {
    for (const Shape launch : launch_shapes(family))
      jobs.push_back({command.output_path / family.name / to_string(launch), launch, family.design});
  }
  return jobs;
}

std::vector<GoldenJob> jobs_of_shapes(const GoldenCommand& command) {
  if (command.shapes.empty())
    fail(ErrorCode::invalid_argument,
         "name a shape such as 256x768x768, a --manifest, or --inputs A.npy B.npy");
  std::vector<GoldenJob> jobs;
  for (const std::string& text : command.shapes) {
    const Shape shape = parse_shape(text);
    jobs.push_back({command.shapes.size() > 1 ? command.output_path / to_string(shape) : command.output_path,
                    shape, reference_design(command.design)});
  }
  return jobs;
}

}  // namespace

ExitStatus execute(const GoldenCommand& command) {
  GoldenOptions options{.c_type = parse_element_type(command.c_type),
                        .inputs = parse_golden_inputs(command.values),
                        .seed = command.seed,
                        .threads = command.threads};
  std::optional<NpyOperands> given;
  std::vector<GoldenJob> jobs;
  if (command.input_paths.empty()) {
    jobs = command.manifest ? jobs_of_manifest(command) : jobs_of_shapes(command);
  } else {
    for (const char* name : {"A.npy", "B.npy", "C.npy"})
      refuse_overwriting(command.output_path / name, {command.input_paths[0], command.input_paths[1]});
    given.emplace(command.input_paths[0], command.input_paths[1], command.integers);
    jobs = {{command.output_path, given->shape(), reference_design(command.design)}};
  }
  for (const GoldenJob& job : jobs) check_memory(DeviceBuffers{job.problem, job.design}.padded(), 3);

  OrderedJson json{{"version", 1}, {"folders", OrderedJson::array()}};
  std::string text;
  for (const auto& [folder, problem, design] : jobs) {
    const Progress progress("writing " + folder.string());
    options.design = design;
    const Golden golden = given ? make_golden(given->a, given->b, options) : make_golden(problem, options);
    write_golden(folder, golden);
    json["folders"].push_back({{"folder", folder.string()}, {"problem", problem}, {"design", design}});
    text += fmt::format("{}: {}, padded to {}, with C in {}, for {}\n", folder.string(), to_string(problem),
                        to_string(golden.buffers.padded()), command.c_type, to_string(design));
  }
  fmt::print("{}",
             command.json ? json.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + '\n' : text);
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
