// xdna-gemm check: the verdict on a C from anywhere.
#include "common/outputs.hpp"
#include "common/progress.hpp"
#include "gemm/check_page.hpp"
#include "gemm/commands.hpp"
#include "gemm/dump.hpp"
#include "gemm/npy_operands.hpp"
#include "gemm/work.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm::cli {
namespace {

// The folder's bytes are laid out for its own design, so an option can only repeat that.
void check_same_design(const DesignFlags& flags, const Design& stored) {
  Design asked = stored;
  DesignFlags named = flags;
  for (const DesignOption& option : design_options()) {
    if (const auto text = flags.given.find(option.name); text != flags.given.end())
      option.set(asked, text->second);
    if (option.scope == DesignOption::Scope::arithmetic)
      named.given[std::string(option.name)] = option.get(stored);
  }
  if (asked == stored && (!flags.name || reference_design(named) == stored)) return;
  fail(ErrorCode::invalid_argument,
       "the folder is for {}: leave out the Design options, or write it again with them", to_string(stored));
}

Golden read_question(const CheckCommand& command) {
  if (command.paths.size() == 3) {
    const Design design = reference_design(command.design);
    NpyOperands given(command.paths[0], command.paths[1], command.integers);
    return {{given.shape(), design}, std::move(given.a), std::move(given.b)};
  }
  if (command.paths.size() != 2 || !std::filesystem::is_directory(command.paths[0])) {
    fail(ErrorCode::invalid_argument,
         "{} is not a folder with one dump after it: give that, or A.npy B.npy C.npy", command.paths[0]);
  }
  Golden golden = read_golden(command.paths[0]);
  check_same_design(command.design, golden.buffers.design);
  return golden;
}

Verdict judge(const CheckCommand& command) {
  Progress progress("reading the matrices");
  const Golden question = read_question(command);
  const DeviceBuffers& buffers = question.buffers;
  check_memory(buffers.problem, 10);
  const auto type = command.c_type ? std::optional(parse_element_type(*command.c_type)) : std::nullopt;
  const Dump dump = read_dump(command.paths.back(), buffers, type, command.integers);
  progress.set("checking " + to_string(buffers.problem));
  Verdict verdict = check_product(question.a, question.b, dump.c, buffers.design, command.threads);
  // Half of an f32 buffer is as large as a bf16 one, so size alone is not trusted for nonsense.
  if (!type && dump.raw_type.value_or(buffers.c_type) != buffers.c_type &&
      verdict.cause() == Cause::unknown &&
      verdict.tiles().size() ==
          static_cast<std::size_t>(ceil_div(buffers.problem.m, buffers.design.tile.m) *
                                   ceil_div(buffers.problem.n, buffers.design.tile.n))) {
    fail(ErrorCode::bad_file,
         "{0} is not the {1} bytes of C in {2}. Its size fits {3}, but then no tile is right: if it is {3}, "
         "add --c-type {3}",
         command.paths.back(), buffers.layout(Operand::c).bytes(), to_string(buffers.c_type),
         to_string(*dump.raw_type));
  }
  return verdict;
}

void print_verdict(const Verdict& verdict) {
  fmt::print("{} on {}\n{}\n", to_string(verdict.problem), to_string(verdict.design), to_string(verdict));
  for (std::size_t i = 1; i < verdict.explanations.size(); ++i)
    fmt::print("{}\n", to_string(verdict.explanations[i]));
  if (verdict.passed() && verdict.band_in_steps >= 1) {
    fmt::print(
        "With these inputs, f32's own rounding could hide about {:.0f} lost terms of K. `golden --values "
        "integers` hides none.\n",
        8 * verdict.band_in_steps);
  }
}

}  // namespace

ExitStatus execute(const CheckCommand& command) {
  if (command.html_path) {
    std::vector<std::filesystem::path> kept(command.paths.begin(), command.paths.end());
    for (const char* name : {"golden.json", "A.npy", "B.npy", "C.npy", "A.bin", "B.bin", "C.bin"})
      kept.push_back(kept.front() / name);
    refuse_overwriting(*command.html_path, kept);
  }
  const Verdict verdict = judge(command);
  if (command.html_path) write_file(*command.html_path, check_page(verdict));
  if (command.json) {
    fmt::print("{}\n", to_json(verdict));
  } else {
    print_verdict(verdict);
  }
  return verdict.passed() ? ExitStatus::done : ExitStatus::check_failed;
}

}  // namespace xdna_gemm::cli
