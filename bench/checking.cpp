// What a verdict costs, over the exact backend's product, for right results and for each kind of wrong one.

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "bench/race.hpp"
#include "xdna_gemm/golden.hpp"

namespace xdna_gemm::bench {
namespace {

struct Checked {
  std::string name;
  std::optional<Cause> cause;
  Matrix<float> c;
  double seconds = std::numeric_limits<double>::infinity();
};

// Every fault is in every tile. `unknown` is the one that no hypothesis cuts short.
std::vector<Checked> results_to_check(const Golden& golden) {
  const auto& [buffers, a, b, right] = golden;
  const auto [m, k, n] = buffers.problem;
  const Design& design = buffers.design;
  const auto product = [&](const Design& in, InputView left, InputView other) {
    Matrix<float> c(m, n);
    Context({.design = in}).gemm(left, other, c);
    return c;
  };
  const auto rounded = [](Matrix<float> c) {
    for (float& value : c.values()) value = to_float(to_bf16(value));
    return c;
  };
  Matrix<float> shifted = right;
  std::ranges::rotate(shifted.values(), shifted.values().begin() + 1);
  Matrix<float> scaled = right;
  for (float& value : scaled.values()) value *= 1.25F;
  Matrix<float> narrow_sums(m, n);
  for (Index first = 0; first < k; first += design.tile.k) {
    Context({.design = design})
        .gemm(a.block(0, first, m, design.tile.k), b.block(first, 0, design.tile.k, n), narrow_sums,
              {.beta = 1});
    narrow_sums = rounded(std::move(narrow_sums));
  }
  const Design other{.format = design.format == Format::bf16 ? Format::bfp16 : Format::bf16};
  return {{"the model's bits", {}, right},
          {"another order", {}, product(design, a, b)},
          {"another order in bf16", {}, rounded(product(design, a, b))},
          {"missing_k", Cause::missing_k, product(design, a.block(0, 0, m, k - 8), b.block(0, 0, k - 8, n))},
          {"misplaced", Cause::misplaced, shifted},
          {"b_layout", Cause::b_layout, product(design, a, col_major(b.values(), k, n))},
          {"format", Cause::format, product(other, a, b)},
          {"bf16_sums", Cause::bf16_sums, narrow_sums},
          {"unknown", Cause::unknown, rounded(scaled)}};
}

template <Format format>
void checking(benchmark::State& state, int threads) {
  const Design design = format == Format::bf16 ? Design{} : fast_design(npu2, format);
  Golden golden = make_golden({1024, 2048, 8192}, {.design = design});
  // Blocks of one size would add exactly in bfp16, and every order would have the model's bits.
  for (Index i = 0; i < std::ssize(golden.a.values()); ++i)
    golden.a.values()[i] *= static_cast<float>(1 << i / 8 % 8);
  golden = make_golden(golden.a, golden.b, {.design = design});
  std::vector<Checked> results = results_to_check(golden);
  const Context exact({.backend = Backend::exact, .design = design, .threads = threads});
  double product_seconds = std::numeric_limits<double>::infinity();
  while (state.KeepRunning()) {
    for (Checked& each : results) {
      product_seconds =
          std::min(product_seconds, seconds_of([&] { exact.gemm(golden.a, golden.b, golden.c); }));
      Verdict verdict;
      each.seconds =
          std::min(each.seconds,
                   seconds_of([&] { verdict = check_product(golden.a, golden.b, each.c, design, threads); }));
      if (verdict.cause() != each.cause || verdict.model_bits != (&each == &results.front()))
        throw std::runtime_error(each.name + " gave: " + to_string(verdict));
    }
  }
  state.counters["exact: ms"] = product_seconds * 1e3;
  for (const Checked& each : results)
    state.counters[fmt::format("{}, {}: time over exact's", each.cause ? "wrong" : "right", each.name)] =
        each.seconds / product_seconds;
}

const bool checking_added = add_benchmark("checking/bf16", 2, checking<Format::bf16>) &&
                            add_benchmark("checking/bfp16", 2, checking<Format::bfp16>);

}  // namespace
}  // namespace xdna_gemm::bench
