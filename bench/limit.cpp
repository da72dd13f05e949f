#include "bench/limit.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/limit.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/microkernel-inl.hpp"
#include "src/runtime/team.hpp"
#include "src/simd/dispatch.hpp"
#include "support/buffer.hpp"

HWY_BEFORE_NAMESPACE();
namespace xdna_gemm::HWY_NAMESPACE {

template <class Multiplier>
float multiply_by(double flops, std::uint32_t a_bits, std::uint32_t b_bits) {
  constexpr Index chains = tile_rows * tile_panels;
  const auto rounds = static_cast<Index>(flops / (2 * chains * lanes * Multiplier::a_depth_per_word));
  const Floats a = hn::BitCast(floats_tag, splat(a_bits));
  const Words b = splat(b_bits);
  Floats sums[chains];
  XDNA_GEMM_UNROLL
  for (Index i = 0; i < chains; ++i) sums[i] = splat(static_cast<float>(i));
  for (Index round = 0; round < rounds; ++round) {
    XDNA_GEMM_UNROLL
    for (Index i = 0; i < chains; ++i) sums[i] = Multiplier::add_product(a, b, sums[i]);
  }
  XDNA_GEMM_UNROLL
  for (Index i = 1; i < chains; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  return hn::GetLane(sums[0]);
}

float multiply_f32_in_registers(double flops, std::uint32_t a_bits, std::uint32_t b_bits) {
  return multiply_by<F32Multiplier>(flops, a_bits, b_bits);
}

float multiply_in_registers(double flops, std::uint32_t a_bits, std::uint32_t b_bits) {
#if XDNA_GEMM_MULTIPLIES_PAIRS
  return multiply_by<PairMultiplier>(flops, a_bits, b_bits);
#else
  return multiply_by<F32Multiplier>(flops, a_bits, b_bits);
#endif
}

// From several streams, as the kernels read several panels.
std::uint32_t read_words(const std::uint32_t* words, Index count) {
  constexpr Index streams = 4;
  Words total = hn::Zero(words_tag);
  for (Index i = 0; i < count / streams; i += lanes) {
    XDNA_GEMM_UNROLL
    for (Index s = 0; s < streams; ++s)
      total = hn::Xor(total, hn::Load(words_tag, words + s * (count / streams) + i));
  }
  return hn::ReduceSum(words_tag, total);
}

}  // namespace xdna_gemm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace xdna_gemm {

HWY_EXPORT(multiply_in_registers);
HWY_EXPORT(multiply_f32_in_registers);
HWY_EXPORT(read_words);

bench::Contender bench::arithmetic_limit(int threads) {
  const auto multiply = XDNA_GEMM_FOR_TARGET(multiply_in_registers, find_target());
  return [=](const Call& call) -> Task {
    return [=, flops = call.shape().flops()] {
      run_team(threads, [&](Teammate self) {
        benchmark::DoNotOptimize(multiply(flops / self.team_size, 0x3C123C34, 0x3C563C78));
      });
    };
  };
}

double bench::f32_limit_flops(int threads) {
  const auto multiply = XDNA_GEMM_FOR_TARGET(multiply_f32_in_registers, find_target());
  constexpr double flops_each = 5e8;  // a few milliseconds
  double best = 0;
  for (int round = 0; round < 5; ++round) {
    const double seconds = seconds_of([&] {
      run_team(threads,
               [&](Teammate) { benchmark::DoNotOptimize(multiply(flops_each, 0x3C123C34, 0x3C563C78)); });
    });
    best = std::max(best, threads * flops_each / seconds);
  }
  return best;
}

bench::Contender bench::memory_limit(int threads) {
  const auto read = XDNA_GEMM_FOR_TARGET(read_words, find_target());
  return [=, buffers = std::make_shared<std::map<const float*, Buffer>>()](const Call& call) -> Task {
    constexpr Index grain = 64;  // a cache line for each stream
    const Index count = round_up(call.b.rows * call.b.cols / 2, grain);
    auto* const words = (*buffers)[call.b.data].reserve<std::uint32_t>(count);
    std::fill_n(words, count, 1);
    return [=] {
      run_team(threads, [&](Teammate self) {
        const Range share = self.share(count, grain);
        benchmark::DoNotOptimize(read(words + share.begin, share.size()));
      });
    };
  };
}

}  // namespace xdna_gemm
#endif
