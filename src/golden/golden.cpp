// Inputs, and the model's product of them.
#include "xdna_gemm/golden.hpp"

#include <random>

#include "src/base/names.hpp"
#include "src/verify/factors.hpp"
#include "support/integer_check.hpp"

namespace xdna_gemm {
namespace {

Golden multiplied(Matrix<float> a, Matrix<float> b, const GoldenOptions& options) {
  const DeviceBuffers buffers{verify::shape_of_product(a, b), options.design, options.c_type};
  buffers.padded();
  Matrix<float> c = verify::model_product(a, b, options.design, options.threads);
  if (options.c_type == ElementType::bf16) {
    for (float& value : c.values()) value = to_float(to_bf16(value));
  }
  return {buffers, std::move(a), std::move(b), std::move(c)};
}

}  // namespace

// The standard fixes an engine's numbers, but not a distribution's.
Golden make_golden(Shape problem, const GoldenOptions& options) {
  DeviceBuffers{problem, options.design}.padded();
  std::mt19937_64 random(options.seed);
  const int limit = small_integer_limit(problem.k);
  const auto draw = [&](Index rows, Index cols) {
    Matrix<float> matrix(rows, cols);
    for (float& value : matrix.values()) {
      value =
          options.inputs == GoldenInputs::integers
              ? static_cast<float>(static_cast<int>((random() >> 32) * (2 * limit + 1) >> 32) - limit)
              : to_float(to_bf16(static_cast<float>(static_cast<std::int64_t>(random()) >> 40) * 0x1p-23F));
    }
    return matrix;
  };
  Matrix<float> a = draw(problem.m, problem.k);
  return multiplied(std::move(a), draw(problem.k, problem.n), options);
}

Golden make_golden(InputView a, InputView b, const GoldenOptions& options) {
  verify::shape_of_product(a, b);
  return multiplied(verify::widened(a), verify::widened(b), options);
}

GoldenInputs parse_golden_inputs(std::string_view name) {
  return EnumNames<GoldenInputs, 2>{"kind of values", {"random", "integers"}}.parse(name);
}

}  // namespace xdna_gemm
