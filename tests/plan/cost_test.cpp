#include "xdna_gemm/cost.hpp"

#include <algorithm>

#include "tests/support/errors.hpp"
#include "xdna_gemm/tune.hpp"

namespace xdna_gemm {
namespace {

auto near_seconds(double seconds) { return doctest::Approx(seconds).scale(0); }

TEST_CASE("an estimate counts the bytes and runs that the schedule moves") {
  for (const Design& design : {Design{}, Design{.tile = {16, 8, 48}, .columns = 1, .b_layout = BLayout::row},
                               Design{.device = npu2, .tile = {8, 64, 80}, .columns = 8}}) {
    const Shape block = design.block();
    const Shape launch{3 * block.m, 5 * block.k, 2 * block.n};
    const DeviceCosts& costs = design.device.costs;
    double bytes = 0;
    std::array<double, 3> first_stream_cycles{};
    for (const ScheduleEvent& event : make_schedule(launch, design)) {
      const auto* transfer = std::get_if<Transfer>(&event);
      if (transfer == nullptr) continue;
      const auto [repeats, tiles, runs, run] = transfer->pattern.sizes;
      const auto all_runs = static_cast<double>(repeats * tiles * runs);
      const double moved = all_runs * static_cast<double>(run * element_bytes(transfer->operand));
      bytes += moved;
      if (transfer->stream != 0) continue;
      first_stream_cycles.at(static_cast<std::size_t>(transfer->operand)) +=
          moved / costs.channel_bytes_per_cycle + all_runs * costs.run_overhead_cycles;
    }
    const Estimate estimate = estimate_launch(launch, design);
    CHECK(estimate.dram_seconds ==
          near_seconds(std::max(bytes / costs.dram_bytes_per_second,
                                (bytes - 4.0 * launch.m * launch.n) / costs.dram_read_bytes_per_second)));
    CHECK(estimate.dma_seconds ==
          near_seconds(std::ranges::max(first_stream_cycles) / costs.cycles_per_second));
    const double macs_per_second =
        4 * design.columns * core_kernel(design).macs_per_cycle * costs.cycles_per_second;
    CHECK(estimate.arithmetic_seconds == near_seconds(launch.flops() / 2 / macs_per_second));
  }
}

TEST_CASE("an estimate follows the documented formula") {
  Design design;
  design.device.costs = {.dispatch_seconds = 7,
                         .dram_bytes_per_second = 1e9,
                         .cycles_per_second = 1000,
                         .tile_overhead_cycles = 500,
                         .channel_bytes_per_cycle = 64,
                         .run_overhead_cycles = 0};
  const Shape launch{512, 320, 384};  // each core makes 6 tiles of C, from 30 pairs
  const double arithmetic = 30 * (64 * 64 * 32 / 100.0) / 1000;
  CHECK(estimate_launch(launch, design).seconds == near_seconds(7 + arithmetic + 15));

  design.c_buffers = 1;  // a tile of C is 8192 bytes
  CHECK(estimate_launch(launch, design).tile_overhead_seconds == near_seconds(15 + 6 * 128 / 1000.0));

  design.device.costs.run_overhead_cycles = 1000;  // a pair takes 64 runs of A
  CHECK(estimate_launch(launch, design).seconds == near_seconds(7 + 30 * (64 + 128 / 1000.0)));

  design.device.costs.dram_bytes_per_second = 1;  // A is read 3 times, B twice, and C written once
  CHECK(estimate_launch(launch, design).seconds ==
        near_seconds(7 + 3 * 512 * 320 * 2 + 2 * 320 * 384 * 2 + 512 * 384 * 4));

  // With one pair for each tile of C, the channel of C is the busiest: 256 runs, of 32768 bytes in all.
  CHECK(estimate_launch(design.block(), design).dma_seconds == near_seconds(256 + 512 / 1000.0));
}

TEST_CASE("a sum of estimates keeps every term") {
  Estimate total{1, 1, 1, 1, 1, 1};
  add_estimate(total, {1, 2, 3, 4, 5, 6}, 10);
  const auto [seconds, dispatch, arithmetic, tile_overhead, dma, dram] = total;
  CHECK(std::array{seconds, dispatch, arithmetic, tile_overhead, dma, dram} ==
        std::array<double, 6>{11, 21, 31, 41, 51, 61});
}

TEST_CASE("each resource can be the bottleneck") {
  const auto cause = [](const Design& design) {
    return bottleneck(estimate_launch({2048, 2048, 2048}, design));
  };
  CHECK(bottleneck(estimate_launch({1, 1, 1}, {})) == Bottleneck::dispatch);
  CHECK(cause({.tile = {16, 8, 16}}) == Bottleneck::tile_overhead);
  CHECK(cause({.device = npu2}) == Bottleneck::arithmetic);
  CHECK(cause({.columns = 1}) == Bottleneck::dma);  // one channel feeds four rows of cores
  Design starved;
  starved.device.costs.dram_bytes_per_second = 1e9;
  CHECK(cause(starved) == Bottleneck::dram);
}

TEST_CASE("a plan pays for its padding and for each launch") {
  CHECK(estimate_plan(make_plan({1, 1, 1})).seconds == estimate_plan(make_plan({256, 64, 128})).seconds);
  CHECK(estimate_plan(make_plan({0, 1, 1})).seconds == 0);
  const Shape logits{256, 768, 50304};  // seven launches
  CHECK(estimate_plan(make_plan(logits)).seconds ==
        near_seconds(estimate_launch(logits, {}).seconds + 6 * npu1.costs.dispatch_seconds));
  CHECK(estimate_launch(logits, {.c_buffers = 1}).seconds > estimate_launch(logits, {}).seconds);
}

TEST_CASE("short runs at a stride of 4 KiB and f32 from one buffer are charged for") {
  const Design paper{.device = npu2, .format = Format::bfp16};
  const auto dram_for_each_k = [&](Index k) {
    return estimate_launch({2048, k, 256}, paper).dram_seconds / static_cast<double>(k);
  };
  CHECK(dram_for_each_k(2048) / dram_for_each_k(2112) == doctest::Approx(57.0 / 32));

  // Each core makes 8 tiles of 16 KiB, and they leave at 8 bytes a cycle.
  const Estimate fused = estimate_launch({512, 2048, 2048}, fast_design(npu2, Format::bfp16));
  CHECK(fused.tile_overhead_seconds == near_seconds(8 * 2048 / 1.8e9));
  CHECK(fused.dram_seconds == near_seconds((4 * 512 * 2048 * 2 + 2048 * 2048 * 9.0 / 8) / 57e9));
}

TEST_CASE("tuning ranks the fused dataflow beside the plain one from either start") {
  const std::vector<ProblemRequest> requests{{{1024, 2048, 2048}}};
  const Design fused = fast_design(npu2, Format::bfp16);
  for (const Design& start : {fused, Design{.format = Format::bfp16}}) {
    const Tuning tuning = tune_designs(requests, {.start = {start}, .keep = {.columns = true}});
    CHECK(tuning.best.at(0).design == fused);
    CHECK(tuning.best.at(1).design.dataflow == Dataflow::plain);
  }
  const TuneOptions plain_only{.start = {{.format = Format::bfp16}},
                               .keep = {.columns = true, .dataflow = true}};
  CHECK(tune_designs(requests, plain_only).best.at(0).design.dataflow == Dataflow::plain);
}

TEST_CASE("the tuner agrees with planning every design") {
  const std::vector<ProblemRequest> requests{{{100, 200, 20000}, {{"often", 3}}}, {{700, 90, 50}}};
  std::vector<double> seconds;
  for (Index m = 16; m <= 1024; m += 16) {
    for (Index k = 8; k <= 1024; k += 8) {
      for (Index n = 16; n <= 1024 && 4 * (m * k + k * n + 2 * m * n) <= 65536; n += 16) {
        const Design design{.tile = {m, k, n}};
        if (tile_violation(design)) continue;
        seconds.push_back(3 * estimate_plan(make_plan(requests[0].shape, design)).seconds +
                          estimate_plan(make_plan(requests[1].shape, design)).seconds);
      }
    }
  }
  std::ranges::sort(seconds);
  const Tuning tuning =
      tune_designs(requests, {.keep = {.columns = true, .b_layout = true, .c_buffers = true}});
  CHECK(tuning.legal_designs == std::ssize(seconds));
  REQUIRE(tuning.best.size() == 10);
  for (std::size_t rank = 0; rank < 10; ++rank)
    CHECK(tuning.best[rank].estimate.seconds == near_seconds(seconds[rank]));
}

TEST_CASE("tuning keeps the arithmetic and suits the toolchain") {
  const std::vector<ProblemRequest> requests{{{8, 768, 768}}};
  const Design start{.device = npu2, .format = Format::bfp16, .rounding = Rounding::floor};
  ManifestOptions options{.design = start, .toolchain = Toolchain::whole_array, .narrow_family = true};
  for (const RankedDesign& ranked : tune_designs(requests, {options}).best) {
    CHECK(ranked.design.device == npu2);
    CHECK(ranked.design.format == Format::bfp16);
    CHECK(ranked.design.rounding == Rounding::floor);
    options.design = ranked.design;
    CHECK_NOTHROW(make_manifest(requests, options));
  }
  CHECK_ERROR(tune_designs(std::vector{ProblemRequest{{0, 8, 8}}}), "nothing to tune");
}

TEST_CASE("tuning does not cut K where the start does not") {
  const Shape deep{1024, 1000000, 1024};
  const auto cuts_k = [&](const RankedDesign& ranked) { return make_plan(deep, ranked.design).grid.k > 1; };
  const auto tuned_from = [&](Shape tile) {
    return tune_designs(std::vector{ProblemRequest{deep}}, {.start = {{.tile = tile}}});
  };
  CHECK(std::ranges::any_of(tuned_from({64, 64, 32}).best, cuts_k));  // whose A is too large whole
  CHECK(std::ranges::none_of(tuned_from({16, 64, 16}).best, cuts_k));
}

}  // namespace
}  // namespace xdna_gemm
