#include "xdna_gemm/padding.hpp"

#include <algorithm>

#include "tests/support/errors.hpp"
#include "tests/support/matrices.hpp"

namespace xdna_gemm::test {
namespace {

constexpr Design block_of_64_16_32{.tile = {16, 16, 16}, .columns = 2};

TEST_CASE("padding_waste is the padding's share of all that the NPU has done") {
  for (const Backend backend : {Backend::exact, Backend::sim, Backend::cpu}) {
    const Context context({.backend = backend, .design = block_of_64_16_32});
    CHECK(padding_waste(context) == 0);
    for (const auto [m, k, n] : {Shape{64, 16, 32}, Shape{96, 8, 16}}) {
      Matrix<float> c(m, n);
      context.gemm(Matrix<float>(m, k), Matrix<float>(k, n), c);
    }
    // Of three blocks, one is full and two hold 3/8 of one between them.
    CHECK(padding_waste(context) == doctest::Approx(backend == Backend::cpu ? 0 : 1 - 1.375 / 3));
  }
}

TEST_CASE("a limit on padding gives the NPU's corner its bits and the edges those of cpu") {
  Random random(1);
  const Matrix<float> a = gaussian(random, 80, 64);
  const Matrix<float> b = gaussian(random, 64, 40);
  const Matrix<float> bias = gaussian(random, 1, 40);
  const Matrix<float> start = gaussian(random, 80, 40);
  const Epilogue epilogue{.alpha = 0.5, .beta = 2, .bias = bias.values(), .activation = Activation::gelu};
  const Context npu({.backend = Backend::sim, .design = block_of_64_16_32});
  const Context limited = limit_padding(npu);
  Matrix<float> c = start;
  Matrix<float> on_npu = start;
  Matrix<float> expected = start;
  limited.gemm(a, npu.pack(b), c, epilogue);
  CHECK(limited.counters().npu.flops == Shape{64, 64, 32}.flops());
  CHECK(limited.counters().cpu.flops == Shape{80, 64, 40}.flops() - Shape{64, 64, 32}.flops());
  CHECK(padding_waste(limited) == 0);

  Context({.backend = Backend::exact, .design = block_of_64_16_32}).gemm(a, b, on_npu, epilogue);
  Context().gemm(a, b, expected, epilogue);
  CHECK(count_differences(on_npu, expected) > 0);
  for (Index row = 0; row < 64; ++row) std::copy_n(&on_npu(row, 0), 32, &expected(row, 0));
  CHECK(count_differences(c, expected) == 0);
}

TEST_CASE("products of any shape are whole and keep their limits on padding") {
  Random random(2);
  Index cuts_of_k = 0;
  for (int trial = 0; trial < 60; ++trial) {
    const Shape shape{uniform(random, 1, 200), uniform(random, 1, 60), uniform(random, 1, 100)};
    INFO(to_string(shape));
    const Context context = limit_padding(
        Context({.backend = Backend::sim, .design = block_of_64_16_32, .threads = 1}), {.rows = 0.2});
    const Matrix<float> a = small_integers(random, shape.m, shape.k);
    const Matrix<float> b = small_integers(random, shape.k, shape.n);
    const Matrix<float> bias = small_integers(random, 1, shape.n);
    const Epilogue epilogue{.alpha = 2,
                            .beta = 3,
                            .bias = bias.values(),
                            .activation = trial % 3 == 0 ? Activation::relu : Activation::none};
    Matrix<float> c = small_integers(random, shape.m, shape.n);
    Matrix<float> expected = c;
    context.submit(a, b, c, epilogue).wait();
    Context().gemm(a, b, expected, epilogue);
    CHECK(count_differences(c, expected) == 0);
    CHECK(padding_waste(context) <= 1 - 0.8 * 0.9);

    const Shape corner = npu_portion(context, shape).shape;
    if (trial % 3 != 0) CHECK(context.counters().npu.flops == corner.flops());
    cuts_of_k += corner.k > 0 && corner.k < shape.k ? 1 : 0;
  }
  CHECK(cuts_of_k > 0);
}

TEST_CASE("within its limit the cost model chooses between padding and the CPU") {
  const Context npu({.backend = Backend::sim, .design = fast_design(npu2, Format::bfp16)});
  const auto rows_on_npu = [&](Index rows, double limit) {
    return npu_portion(limit_padding(npu, {.rows = limit}), {rows, 2048, 8192}).shape.m;
  };
  CHECK(rows_on_npu(500, 0.1) == 500);
  CHECK(rows_on_npu(400, 0.1) == 256);
  CHECK(rows_on_npu(400, 1) == 400);
  CHECK(rows_on_npu(258, 1) == 256);
  CHECK(rows_on_npu(200, 0.1) == 0);
  CHECK(npu_portion(npu, {200, 2048, 8192}).padded == Shape{256, 2048, 8192});
  CHECK_ERROR(limit_padding(npu, {.columns = 10}), "must be from 0 to 1");
}

TEST_CASE("ragged rows earn the CPU no copy of a packed weight") {
  const Context context = limit_padding(Context({.backend = Backend::sim, .design = block_of_64_16_32}));
  Matrix<float> c(3, 32);
  const PackedMatrix b = context.pack(Matrix<float>(16, 32));
  context.gemm(Matrix<float>(3, 16), b, c);
  CHECK(context.counters().cpu.products == 1);
  CHECK(context.cached_bytes() == 0);
}

}  // namespace
}  // namespace xdna_gemm::test
