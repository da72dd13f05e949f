#include <doctest/doctest.h>

#include <thread>

#include "tests/model/small_run.hpp"

namespace finetune::test {
namespace {

TEST_CASE("two callers train out of phase on one context with the bits of plain steps") {
  const xdna_gemm::Context npu = limit_padding(
      xdna_gemm::Context({.backend = xdna_gemm::Backend::sim, .design = tiny_blocks, .threads = 2}));
  const SmallRun lora({64, 69}, true);
  const SmallRun full({256, 261}, false);
  std::vector<float> of_lora;
  std::vector<float> of_full;
  {
    const std::jthread other([&] { of_lora = lora.gradients(npu); });
    of_full = full.gradients(npu);
  }
  for (const bool adapts : {true, false}) {
    SmallRun plain(adapts ? std::vector<Index>{64, 69} : std::vector<Index>{256, 261}, adapts);
    REQUIRE(plain.passes_at_once(npu) == 2);
    plain.settings.out_of_phase = false;
    CHECK(plain.gradients(npu) == (adapts ? of_lora : of_full));
  }
}

}  // namespace
}  // namespace finetune::test
