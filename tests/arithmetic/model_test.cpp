// The scalar models on cases worked by hand from their rules.

#include <cmath>
#include <limits>

#include "tests/support/errors.hpp"
#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm::test {
namespace {

constexpr float inf = std::numeric_limits<float>::infinity();

float dot(Arithmetic arithmetic, float c, const std::vector<float>& a, std::vector<float> b = {}) {
  b.resize(a.size(), 1);
  return model_element(arithmetic, row_major(a.data(), 1, std::ssize(a)),
                       row_major(b.data(), std::ssize(b), 1), 0, 0, c);
}

Bfp16Block block_of(std::array<float, 8> values, Rounding rounding = Rounding::ties_to_even) {
  return to_bfp16(values, rounding);
}

}  // namespace

TEST_CASE("npu1 rounds each term alone to 24 bits below the largest") {
  using enum Arithmetic;
  CHECK(dot(npu1_bf16, 0, {0x1p24F, 1, -0x1p24F}) == 0);  // the unit is 2, and a tie goes to even
  CHECK(dot(npu1_bf16, 0, {0x1p24F, 3, -0x1p24F}) == 4);
  CHECK(dot(npu1_bf16, 1, {0x1p24F, -0x1p24F}) == 0);
  CHECK(dot(npu1_bf16, 0, {0x1p23F, 1, -0x1p23F}) == 1);
  // 1.5 x 1.5 x 2^23 is above 2^24 but is aligned as 2^23.
  CHECK(dot(npu1_bf16, 0, {0x1.8p23F, 1, -0x1.8p23F}, {1.5, 1, 1.5}) == 1);
  // A zero times a huge value does not set the alignment, and the ninth product starts a new instruction.
  CHECK(dot(npu1_bf16, 0, {0, 1}, {0x1p100F, 1}) == 1);
  CHECK(dot(npu1_bf16, 0, {0x1p24F, -0x1p24F, 0, 0, 0, 0, 0, 0, 1}) == 1);
}

TEST_CASE("npu2 adds bf16 products one at a time") {
  CHECK(dot(Arithmetic::npu2_bf16, 0, {0x1p24F, -0x1p24F, 1}) == 1);
  CHECK(dot(Arithmetic::npu1_bf16, 0, {0x1p24F, -0x1p24F, 1}) == 0);
}

TEST_CASE("sums overflow and underflow and meet Inf and NaN as specified") {
  using enum Arithmetic;
  CHECK(dot(npu1_bf16, 0, {0x1p127F, 0x1p127F}) == inf);
  CHECK(dot(npu1_bf16, 0, {0x1p127F, -0x1p127F}, {0x1p127F, 0x1p127F}) == 0);
  CHECK(dot(npu1_bf16, 0, {0x1p-126F}, {0.5}) == 0);
  CHECK(dot(npu1_bf16, 0, {0x1p-126F, 0x1p-126F}, {0.5, 0.5}) == 0x1p-126F);
  CHECK(dot(npu1_bf16, 1, {-inf, 5}) == -inf);
  CHECK(std::isnan(dot(npu1_bf16, inf, {-inf})));
  CHECK(std::isnan(dot(npu1_bf16, 0, {inf}, {0})));
  CHECK(std::isnan(dot(npu2_bfp16, 0, {inf})));
}

TEST_CASE("a bfp16 block shares the largest exponent and carries at +128") {
  CHECK(block_of({1, 0x1.8p-6F, 0x1p-7F, -0x1p-60F}) == Bfp16Block{127, {64, 2, 0, 0}});
  CHECK(block_of({1, 0x1.8p-6F, 0x1p-7F, -0x1p-60F}, Rounding::floor) == Bfp16Block{127, {64, 1, 0, -1}});
  CHECK(block_of({0x1.FEp0F, 1}) == Bfp16Block{128, {64, 32}});
  CHECK(block_of({-0x1.FEp0F, 1}) == Bfp16Block{127, {-128, 64}});
  CHECK(block_of({0x1.FEp127F}).exponent == Bfp16Block::not_finite);
  CHECK(block_of({-0x1p-130F}, Rounding::floor) == Bfp16Block{});
}

TEST_CASE("a design names its arithmetic and the evidence for it") {
  CHECK(arithmetic_of({}) == Arithmetic::npu1_bf16);
  CHECK(describe(arithmetic_of({})).evidence == Evidence::captured);
  CHECK(describe(arithmetic_of({.device = npu2})).evidence == Evidence::inferred);
  CHECK(
      describe(arithmetic_of({.device = npu2, .format = Format::bfp16, .rounding = Rounding::floor})).name ==
      "npu2_bfp16_floor");
  CHECK_ERROR(arithmetic_of({.device = npu1, .format = Format::bfp16}), "npu1 lacks the capability");
  CHECK_ERROR(check_design({.rounding = Rounding::floor}), "needs the format bfp16");
}

}  // namespace xdna_gemm::test
