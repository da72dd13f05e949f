// xdna-gemm run: one product, from .npy files to an .npy file.
#include "common/outputs.hpp"
#include "common/progress.hpp"
#include "gemm/commands.hpp"
#include "gemm/npy_operands.hpp"
#include "gemm/work.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm::cli {
namespace {

Matrix<float> read_sized(const std::string& path, std::string_view role, Index rows, Index cols,
                         NpyIntegers integers) {
  Matrix<float> matrix = read_npy(path, integers);
  if (matrix.rows() != rows || matrix.cols() != cols) {
    fail(ErrorCode::invalid_argument, "{} is {}x{}, but {} must be {}x{} for this product", path,
         matrix.rows(), matrix.cols(), role, rows, cols);
  }
  return matrix;
}

// Returns the product's shape and its time in seconds.
std::pair<Shape, double> multiply_files(const RunCommand& command, const Context& context) {
  Progress progress("reading the matrices");
  const NpyOperands operands(command.a_path, command.b_path, command.integers);
  const Shape shape = operands.shape();
  check_memory(shape, 1);
  const auto bias = command.bias_path
                        ? read_sized(*command.bias_path, "the bias", 1, shape.n, command.integers)
                        : Matrix<float>();
  auto c = command.c_path
               ? read_sized(*command.c_path, "the matrix to add", shape.m, shape.n, command.integers)
               : Matrix<float>(shape.m, shape.n);
  const Epilogue epilogue{.alpha = command.alpha,
                          .beta = command.c_path ? command.beta : 0,
                          .bias = bias.values(),
                          .activation = command.gelu ? Activation::gelu : Activation::none};

  progress.set("multiplying " + to_string(shape));
  const double seconds = seconds_taken([&] { context.gemm(operands.a, operands.b, c, epilogue); });
  progress.set("writing the result");
  write_npy(command.output_path, c);
  return {shape, seconds};
}

}  // namespace

ExitStatus execute(const RunCommand& command) {
  const Context context = make_context(command.context);
  // The matrix of --add is left out: naming it as the output accumulates in place.
  refuse_overwriting(command.output_path, {command.a_path, command.b_path, command.bias_path.value_or(""),
                                           manifest_file(command.context.manifest)});
  // Finds a bad output path before the work. Dropping the writer leaves nothing behind after a Ctrl-C.
  static_cast<void>(AtomicWriter(command.output_path));
  const auto [shape, seconds] = multiply_files(command, context);

  if (command.json) {
    fmt::print(
        R"({{"version": 1, "problem": [{}, {}, {}], "backend": "{}", "format": "{}", "cpu_target": "{}", )"
        R"("threads": {}, "seconds": {}, "gflops": {}}})"
        "\n",
        shape.m, shape.k, shape.n, to_string(context.backend()), to_string(context.design().format),
        context.cpu_target(), context.threads(), seconds, gflops(shape, seconds));
  } else {
    fmt::print("{}: {} in {}, {:.3f} ms, {:.1f} GFLOP/s\n", command.output_path, to_string(shape),
               describe(context), seconds * 1e3, gflops(shape, seconds));
  }
  return ExitStatus::done;
}

}  // namespace xdna_gemm::cli
