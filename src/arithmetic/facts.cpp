// Each arithmetic's name, evidence and error bound.

#include "src/base/names.hpp"
#include "support/fail.hpp"
#include "xdna_gemm/arithmetic.hpp"

namespace xdna_gemm {
namespace {

constexpr EnumNames<Evidence, 3> evidence_names{"evidence", {"inferred", "partly captured", "captured"}};

// In the order of Arithmetic.
constexpr std::array<ArithmeticInfo, 4> arithmetics{{
    {"npu1_bf16", Evidence::captured,
     "equals all 1480 outputs that two projects captured on silicon; no long sum with f32 output is public"},
    {"npu2_bf16", Evidence::inferred,
     "the order of operations is documented and the rounding inferred; no capture is public"},
    {"npu2_bfp16", Evidence::partly_captured,
     "captures confirm the conversion in floor mode, and only its exponents with ties to even; the sum rests "
     "on one test of 64 lanes, rebuilt from a log, which another rule also passes"},
    {"npu2_bfp16_floor", Evidence::partly_captured,
     "the conversion equals all 28 captured blocks; the sum rests on one test of 64 lanes, rebuilt from a "
     "log, which another rule also passes"},
}};

}  // namespace

Arithmetic arithmetic_of(const Design& design) {
  const CoreKernel kernel = core_kernel(design);
  return design.rounding == Rounding::floor && kernel.arithmetic == Arithmetic::npu2_bfp16
             ? Arithmetic::npu2_bfp16_floor
             : kernel.arithmetic;
}

const ArithmeticInfo& describe(Arithmetic arithmetic) {
  return arithmetics.at(static_cast<std::size_t>(arithmetic));
}
std::string_view to_string(Evidence evidence) { return evidence_names.name(evidence); }

// An instruction rounds each term but the largest, and then their sum, each by at most u times the largest.
ErrorBound error_bound(Arithmetic arithmetic, Index k) {
  const Index groups = ceil_div(k, group_size);
  switch (arithmetic) {
    case Arithmetic::npu1_bf16:
      return bound_for_roundings(9 * groups, k);
    case Arithmetic::npu2_bf16:
      return bound_for_roundings(2 * k, k);
    case Arithmetic::npu2_bfp16:
    case Arithmetic::npu2_bfp16_floor:
      // Blocks are aligned by their exponents, which can be 2^12 above a dot product that nearly cancels.
      return bound_for_roundings(2 * groups + (1 << 12), k);
  }
  fail(ErrorCode::invalid_argument, "there is no arithmetic number {}", static_cast<int>(arithmetic));
}

}  // namespace xdna_gemm
