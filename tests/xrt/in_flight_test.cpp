// Several products in flight through the real XRT.
#include "tests/support/errors.hpp"
#include "tests/support/random_program.hpp"
#include "tests/xrt/machine.hpp"

namespace xdna_gemm::test {
namespace {

using stand_in::Failure;

constexpr Index side = 80;

TEST_CASE("each fault among several products in flight costs no bit") {
  const Machine machine;
  const Bundle bundle(manifest_for({{side, side, side}, {side, side, 64}}));
  Random random(1);
  for (const Failure failure : {Failure::none, Failure::finishes_late, Failure::watchdog,
                                Failure::error_state, Failure::abort_state, Failure::writes_nothing}) {
    for (const auto& [share, columns] : {std::pair(1.0, side), std::pair(0.7, Index{64})}) {
      const Context npu({.backend = Backend::xrt, .manifest = bundle.path(), .npu_share = share});
      const Index failed_before = machine->failed_runs;
      machine.fail_after(uniform(random, 2, 8), failure);
      CHECK(RandomProgram(npu, side, columns, random).run(20) == 0);
      CHECK(machine->failed_runs == failed_before + 1);
    }
  }
  CHECK(machine->most_in_flight == 4);
}

TEST_CASE("a lasting fault surfaces in its own wait and in a product that needs its result") {
  const Machine machine;
  const Bundle bundle(manifest_for({{side, side, side}}));
  const Context npu = bundle.open();
  Random random(2);
  const Matrix<float> a = small_integers(random, side, side);
  Matrix<float> expected(side, side);
  Context().gemm(a, a, expected);
  Matrix<float> lost(side, side);
  Matrix<float> kept(side, side);
  Matrix<float> unwritten(side, side);
  machine.fail_after(0, Failure::error_state, 3);  // both launches, and the first one's second attempt
  Pending first = npu.submit(a, a, lost);
  Pending second = npu.submit(a, a, kept, {.beta = 1});
  second.wait();
  CHECK(count_differences(kept, expected) == 0);
  CHECK_ERROR(npu.gemm(lost, a, unwritten), "failed twice");
  CHECK_ERROR(first.wait(), "failed twice");
  CHECK_NOTHROW(npu.gemm(a, a, lost));
}

TEST_CASE("the fault of a dropped handle is thrown once by the next call") {
  const Machine machine;
  const Bundle bundle(manifest_for({{side, side, side}}));
  const Context npu = bundle.open();
  const Matrix<float> a(side, side);
  Matrix<float> lost(side, side);
  Matrix<float> other(side, side);
  machine.fail_after(0, Failure::error_state, 2);
  {
    const Pending dropped = npu.submit(a, a, lost);
  }
  CHECK_ERROR(npu.gemm(a, a, other), "failed twice");
  CHECK_NOTHROW(npu.gemm(a, a, other));
}

TEST_CASE("weights that locked memory cannot hold are staged instead") {
  const Machine machine;
  machine->memlock_bytes = 65 << 20;  // XRT's heap takes 64 MiB, and each B a quarter of the rest
  const Bundle bundle(manifest_for({{64, 512, 256}}));
  const Context npu = bundle.open();
  Random random(3);
  const Matrix<float> a = small_integers(random, 2, 512);
  std::vector<PackedMatrix> weights;
  for (int i = 0; i < 6; ++i) {
    const Matrix<float> b = small_integers(random, 512, 256);
    Matrix<float> expected(2, 256);
    Matrix<float> c(2, 256);
    Context().gemm(a, b, expected);
    npu.gemm(a, weights.emplace_back(npu.pack(b)), c);
    CHECK(count_differences(c, expected) == 0);
  }
}

}  // namespace
}  // namespace xdna_gemm::test
