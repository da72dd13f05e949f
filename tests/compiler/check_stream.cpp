// check-stream MANIFEST MxKxN STREAM [MxKxN STREAM ...] learns a placement from the first compiled stream,
// and runs them all in turn on one simulator. For each it prints two counts: the words in which our own
// encoding differs from it, and the elements in which its product differs from `exact`, or "-" if it is too
// large.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <random>

#include "xdna_gemm/context.hpp"
#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/simulator.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {
namespace {

constexpr Index max_simulated_multiply_adds = 5'000'000'000;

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

std::vector<std::byte> packed(InputView matrix, const OperandLayout& layout) {
  std::vector<std::byte> buffer(layout.bytes());
  layout.pack(matrix, buffer);
  return buffer;
}

std::size_t count_wrong_elements(Simulator& npu, std::span<const std::uint32_t> words, Shape launch,
                                 const Design& design) {
  const auto [m, k, n] = launch;
  const auto layout = [&](Operand operand) { return operand_layout(operand, launch, design); };
  const std::vector<Bf16> a_values = random_values(m * k, 1);
  const std::vector<Bf16> b_values = random_values(k * n, 2);
  const InputView a = row_major(a_values.data(), m, k);
  const InputView b = col_major(b_values.data(), k, n);
  std::vector<float> c(layout(Operand::c).bytes() / sizeof(float));
  npu.run(words, packed(a, layout(Operand::a)), packed(b, layout(Operand::b)), c);

  std::vector<float> simulated(m * n);
  std::vector<float> exact(m * n);
  layout(Operand::c).unpack(std::as_bytes(std::span(c)), row_major(simulated.data(), m, n));
  Context({.backend = Backend::exact, .design = design}).gemm(a, b, row_major(exact.data(), m, n));
  return count_differing_words(simulated, exact);
}

void check_streams(const Design& design, std::span<char*> pairs) {
  const Placement placement = learn_placement(read_stream_file(pairs[1]), parse_shape(pairs[0]), design);
  Simulator npu({.design = design, .placement = placement});
  for (; !pairs.empty(); pairs = pairs.subspan(2)) {
    const Shape launch = parse_shape(pairs[0]);
    const std::vector<std::uint32_t> words = read_stream_file(pairs[1]);
    const bool is_small = launch.m * launch.k * launch.n <= max_simulated_multiply_adds;
    fmt::print("{} {}\n", count_differing_words(words, encode_stream(launch, design, placement)),
               is_small ? std::to_string(count_wrong_elements(npu, words, launch, design)) : "-");
  }
}

}  // namespace
}  // namespace xdna_gemm

int main(int argc, char** argv) {
  using namespace xdna_gemm;
  if (argc < 4 || argc % 2 != 0) return 2;
  try {
    check_streams(read_manifest(argv[1]).families.front().design, std::span(argv, argc).subspan(2));
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
