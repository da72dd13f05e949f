// Training out of phase through the real XRT.
#include "tests/model/small_run.hpp"
#include "tests/support/errors.hpp"
#include "tests/xrt/machine.hpp"

namespace xdna_gemm::test {
namespace {

TEST_CASE("a fault in either pass of a step out of phase costs no bit") {
  using stand_in::Failure;
  const Machine machine;
  const Bundle bundle(manifest_for({{64, 16, 64}}));
  for (const bool adapts : {true, false}) {
    const Index tokens = adapts ? 64 : 256;
    finetune::test::SmallRun run({tokens, tokens}, adapts);
    run.settings.out_of_phase = false;
    const std::vector<float> plain = run.gradients(bundle.open(Backend::sim), 1);
    run.settings.out_of_phase = true;
    const Context npu = bundle.open();
    REQUIRE(run.passes_at_once(npu) == 2);
    CHECK(run.gradients(npu, 1) == plain);
    CHECK(machine->most_in_flight > 1);

    // The passes' launches alternate, so odd and even counts hit both, forwards and back.
    for (Index good_runs = 2;
         const Failure failure : {Failure::finishes_late, Failure::watchdog, Failure::error_state,
                                  Failure::abort_state, Failure::writes_nothing}) {
      const Index failed_before = machine->failed_runs;
      machine.fail_after(std::exchange(good_runs, good_runs + 7), failure);
      CHECK(run.gradients(npu, 1) == plain);
      CHECK(machine->failed_runs == failed_before + 1);
    }
    machine.fail_after(20, Failure::error_state, 8);
    CHECK_ERROR(run.gradients(npu, 1), "failed twice");
    machine.fail_after(0, Failure::none, 0);
  }
}

}  // namespace
}  // namespace xdna_gemm::test
