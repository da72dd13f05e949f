// check-stream MANIFEST MxKxN STREAM learns a compiled stream's placement, and prints two counts: the words
// in which our own encoding differs from it, and the elements in which its product on the simulator differs
// from `exact`.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <random>

#include "xdna_gemm/context.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/simulator.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {
namespace {

std::vector<Bf16> random_values(Index count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<Bf16> values(count);
  std::ranges::generate(values,
                        [&] { return to_bf16(std::uniform_real_distribution<float>(-1, 1)(random)); });
  return values;
}

template <class Values>
std::size_t count_differing_words(const Values& one, const Values& other) {
  const std::size_t shared = std::min(one.size(), other.size());
  std::size_t count = std::max(one.size(), other.size()) - shared;
  for (std::size_t i = 0; i < shared; ++i)
    count += std::bit_cast<std::uint32_t>(one[i]) != std::bit_cast<std::uint32_t>(other[i]) ? 1 : 0;
  return count;
}

void check_stream(const Design& design, Shape launch, const std::vector<std::uint32_t>& words) {
  const Placement placement = learn_placement(words, launch, design);
  const auto [m, k, n] = launch;
  const std::vector<Bf16> a = random_values(m * k, 1);
  const std::vector<Bf16> b = random_values(k * n, 2);
  std::vector<float> simulated(m * n);
  std::vector<float> exact(m * n);
  Simulator({.design = design, .placement = placement}).run(words, a, b, simulated);
  Context({.backend = Backend::exact, .design = design})
      .gemm(row_major(a.data(), m, k),
            design.b_layout == BLayout::row ? row_major(b.data(), k, n) : col_major(b.data(), k, n),
            row_major(exact.data(), m, n));
  fmt::print("{} {}\n", count_differing_words(words, encode_stream(launch, design, placement)),
             count_differing_words(simulated, exact));
}

}  // namespace
}  // namespace xdna_gemm

int main(int argc, char** argv) {
  using namespace xdna_gemm;
  if (argc != 4) return 2;
  try {
    check_stream(read_manifest(argv[1]).families.front().design, parse_shape(argv[2]),
                 read_stream_file(argv[3]));
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
