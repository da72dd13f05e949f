// The fused dataflow's numbers: its model against `exact`, and against the scalar rule for any bytes of B.
#include <doctest/doctest.h>

#include <cmath>
#include <cstring>

#include "tests/sim/trial.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::test {
namespace {

void check_against_exact(const Matrix<float>& a, const Matrix<float>& b, const Design& design,
                         int threads = 1) {
  const Shape launch{a.rows(), a.cols(), b.cols()};
  INFO(to_string(launch), " on ", to_string(design));
  const Placement placement = compiler_placement(design, threads);
  const auto words = encode_stream(launch, design, placement);
  CHECK(learn_placement(words, launch, design).slots == placement.slots);
  Matrix<float> c(launch.m, operand_layout(Operand::c, launch, design).pitch);
  Simulator({.design = design, .placement = placement, .threads = threads})
      .run(words, packed(Operand::a, a, launch, design), packed(Operand::b, b, launch, design), c.values());
  Matrix<float> expected(launch.m, launch.n);
  Context({.backend = Backend::exact, .design = design}).gemm(a, b, expected);
  CHECK(count_differences(c.block(0, 0, launch.m, launch.n), expected) == 0);
}

TEST_CASE("the fused design gives exact's bits with B resident and streamed") {
  Random random(3);
  const auto check = [&](Shape launch, const Design& design, int threads) {
    check_against_exact(gaussian(random, launch.m, launch.k), gaussian(random, launch.k, launch.n), design,
                        threads);
  };
  check({768, 384, 512}, fused_design, 3);
  check({256, 128, 512}, fast_design(npu2, Format::bfp16), 9);
  check({512, 5120, 256}, fused_design, 2);  // one tile more than the pool holds
}

TEST_CASE("the fused design gives exact's bits for values at the edges of bfp16") {
  // The first two round to the mantissas -128 and 128.
  const float edges[] = {-1.9921875F,  1.9921875F, 0x1p-126F, -0x1.06p-125F, 0x1p-130F, 0x1.FEp127F,
                         -0x1.FEp127F, INFINITY,   NAN};
  Random random(4);
  const Matrix<float> a = gaussian(random, 256, 128);
  Matrix<float> b = gaussian(random, 128, 256);
  for (Index col = 0; col < 4 * std::ssize(edges); ++col) {
    const float edge = edges[col / 4];
    for (Index row = 0; row < b.rows(); ++row)
      b(row, col) = row % 8 == col % 4 ? edge : b(row, col) * std::min(std::abs(edge), 1.0F) / 4;
  }
  Design design = fused_design;
  for (const Rounding rounding : {Rounding::ties_to_even, Rounding::floor}) {
    design.rounding = rounding;
    check_against_exact(a, b, design);
  }
}

TEST_CASE("blocks that no packer would make are multiplied as they are") {
  constexpr Shape launch{256, 128, 256};
  Random random(5);
  const Matrix<float> a = reference_bf16(gaussian(random, launch.m, launch.k));
  std::vector<std::byte> b(launch.k * launch.n / 8 * 9);
  std::vector<Bfp16Block> blocks(b.size() / 9);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    // Small mantissas under a large exponent align the sum differently; small exponents are subnormal in
    // bf16.
    const Index kind = i / 128 % 4;
    const Index most = kind == 1 ? 7 : 127;
    blocks[i].exponent = static_cast<int>(kind == 2 ? uniform(random, 0, 7) : uniform(random, 120, 135));
    for (std::int8_t& mantissa : blocks[i].mantissas)
      mantissa = static_cast<std::int8_t>(uniform(random, -most - 1, most));
    b[9 * i] = static_cast<std::byte>(blocks[i].exponent);
    std::memcpy(&b[9 * i + 1], blocks[i].mantissas.data(), 8);
  }
  Matrix<float> c(launch.m, launch.n + 64);
  Simulator({.design = fused_design})
      .run(encode_stream(launch, fused_design, default_placement(fused_design)),
           std::as_bytes(std::span<const Bf16>(packed(Operand::a, a, launch, fused_design))), b, c.values());

  Index wrong = 0;
  for (Index row = 0; row < launch.m; row += 17) {
    for (Index col = 0; col < launch.n; ++col) {
      float sum = 0;
      for (Index depth = 0; depth < launch.k; depth += 8) {
        const std::span<const float, 8> left(&a(row, depth), 8);
        sum = multiply_accumulate(sum, to_bfp16(left, Rounding::ties_to_even),
                                  blocks[col / 8 * 128 + depth + col % 8]);
      }
      wrong += c(row, col) != sum;
    }
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace xdna_gemm::test
