// A machine or a bundle that is not as it should be, and launches that fail.
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "tests/support/errors.hpp"
#include "tests/support/same_bits.hpp"
#include "tests/xrt/machine.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm::test {
namespace {

using stand_in::Failure;

constexpr Shape one_launch{64, 32, 64};
constexpr Shape several_launches{5, 20, 9000};

// `xrt` refuses, and `auto` computes on the CPU and gives the same reason.
void check_refused(const Bundle& bundle, const char* reason) {
  CHECK_ERROR(bundle.open(Backend::xrt), reason);
  const Context fallback = bundle.open(Backend::automatic);
  CHECK(fallback.backend() == Backend::cpu);
  CHECK(std::string(fallback.backend_reason()).c_str() == doctest::Contains(reason));
  Matrix<float> c(1, 1);
  const float a = 6;
  const float b = 7;
  fallback.gemm(row_major(&a, 1, 1), row_major(&b, 1, 1), c);
  CHECK(c.values()[0] == 42);
}

TEST_CASE("auto takes the NPU when there is one and a bundle") {
  const Machine machine;
  const Bundle bundle(manifest_for({one_launch}));
  CHECK(bundle.open(Backend::automatic).backend() == Backend::xrt);
  CHECK(Context({.manifest = bundle.path()}).backend() == Backend::xrt);
  CHECK(Context({.backend = Backend::automatic}).backend() == Backend::cpu);
}

TEST_CASE("a low limit on locked memory is refused with its fix") {
  const Machine machine;
  machine->memlock_bytes = 8 << 20;
  check_refused(Bundle(manifest_for({one_launch})), "memlock");
}

TEST_CASE("running out of locked memory later is an error that leaves the context usable") {
  const Machine machine;
  machine->memlock_bytes = 65 << 20;  // XRT's heap takes 64 MiB
  const Bundle bundle(manifest_for({one_launch}));
  const Context npu = bundle.open();
  Random random(1);
  Matrix<float> c(1024, 512);
  CHECK_ERROR(npu.gemm(gaussian(random, 1024, 4), gaussian(random, 4, 512), c), "memlock");
  check_same_as_exact(npu, one_launch, random);
}

TEST_CASE("a device with no context left is refused") {
  const Machine machine;
  machine->free_contexts = 0;
  check_refused(Bundle(manifest_for({one_launch})), "context");
}

TEST_CASE("a junk xclbin is refused by name even under auto") {
  const Machine machine;
  Bundle bundle(manifest_for({one_launch}));
  const Artefact xclbin = *bundle.manifest().families.front().xclbin;
  const std::string whole = read_file(bundle.path() / xclbin.file, 1 << 20);
  for (const std::string& junk : {std::string(4096, 'x'), std::string(), whole.substr(0, whole.size() / 2)}) {
    bundle.replace(xclbin, junk);
    for (const Backend backend : {Backend::xrt, Backend::automatic})
      CHECK_ERROR(bundle.open(backend), xclbin.file.c_str());
  }
  CHECK(machine->runs == 0);
}

TEST_CASE("a bundle for the other device is refused before it is loaded") {
  for (const auto& [present, built_for] : {std::pair(npu1, npu2), std::pair(npu2, npu1)}) {
    const Machine machine(present);
    const Bundle bundle(manifest_for({one_launch}, {small_design(built_for)}));
    check_refused(bundle, "npu1");
    check_refused(bundle, "npu2");
    CHECK(machine->contexts_made == 0);
  }
}

TEST_CASE("a device of unknown name is refused unless the user vouches for it") {
  const Machine machine(npu2);
  const Bundle bundle(manifest_for({one_launch}, {small_design(npu2)}));
  for (const char* name : {"RyzenAI-npu6", "NPU Strix", "NPU Strix Halo", "NPU Krackan 2",
                           "NPU Gorgon Point 3", "NPU Gorgon Halo"}) {
    machine.rename_device(name);  // as amdxdna's npu4_rev_vbnv_tbl and npu6_regs.c have them
    CHECK_NOTHROW(bundle.open());
  }
  machine.rename_device("RyzenAI-npu9");
  check_refused(bundle, "RyzenAI-npu9");
  check_refused(bundle, "XDNA_GEMM_ASSUME_DEVICE");
  setenv("XDNA_GEMM_ASSUME_DEVICE", "npu2", 1);
  CHECK_NOTHROW(bundle.open());
  unsetenv("XDNA_GEMM_ASSUME_DEVICE");
}

TEST_CASE("a design that keeps stale parameters and denies it is refused") {
  const Machine machine;
  check_refused(Bundle(manifest_for({one_launch}), {.rearms_barrier = false}), "stale parameters");
}

TEST_CASE("another design's xclbin is refused unread by the device or else by its known-answer product") {
  // B's layout shows in the DMAs unless its tile and the kernel's sub-tiles are both square.
  for (const Device& device : devices()) {
    const Machine present(device);
    Design transposed = small_design(device);
    transposed.b_layout = BLayout::row;
    Bundle bundle(manifest_for({one_launch}, {small_design(device)}));
    const Bundle other(manifest_for({one_launch}, {transposed}));
    const Artefact xclbin = *bundle.manifest().families.front().xclbin;
    bundle.replace(xclbin, read_file(other.path() / xclbin.file, 1 << 20));
    if (device == npu1) {
      CHECK_ERROR(bundle.open(Backend::automatic), "output, row-major B");
      CHECK(present->contexts_made == 0);
    } else {
      check_refused(bundle, "known-answer");
    }
  }
}

TEST_CASE("a device that never writes is refused") {
  const Machine machine;
  machine.fail_after(0, Failure::writes_nothing, 1000);
  check_refused(Bundle(manifest_for({one_launch})), "known-answer");
}

// Returns the message, and checks that nothing is computed on the CPU instead.
std::string expect_device_fault(const Context& npu, Shape shape, Random& random) {
  try {
    Matrix<float> c(shape.m, shape.n);
    npu.gemm(gaussian(random, shape.m, shape.k), gaussian(random, shape.k, shape.n), c);
  } catch (const Error& error) {
    CHECK(error.code() == ErrorCode::device_fault);
    CHECK(npu.backend() == Backend::xrt);
    return error.what();
  }
  return "no error";
}

// Fails each launch in turn, once. The retry must be on a new context, and C must gain the product exactly
// once.
void check_retries(const Machine& machine, Failure failure, const Bundle& bundle, Shape shape) {
  const Context npu = bundle.open();
  const Plan plan = make_plan(shape, bundle.manifest().families.front(), bundle.manifest().toolchain);
  REQUIRE(plan.launches.size() == 3);
  Random random(2);
  const Matrix<float> b = small_integers(random, shape.k, shape.n);
  Matrix<float> c(shape.m, shape.n);
  npu.gemm(small_integers(random, shape.m, shape.k), b, c);  // past the known-answer runs
  for (Index launch = 0; launch < 3; ++launch) {
    INFO(to_string(shape), " failing at launch ", launch);
    const Matrix<float> a = small_integers(random, shape.m, shape.k);
    Matrix<float> expected = c;
    Context().gemm(a, b, expected, {.beta = 1});
    const stand_in::Panel before = *machine;
    machine.fail_after(launch, failure);
    npu.gemm(a, b, c, {.beta = 1});
    CHECK(count_differences(c, expected) == 0);
    CHECK(machine->failed_runs == before.failed_runs + 1);
    CHECK(machine->contexts_made == before.contexts_made + 1);
    CHECK(machine->contexts_open == (failure == Failure::finishes_late ? 2 : 1));
  }
}

void check_failure(Failure failure, const char* cause) {
  const Machine machine;
  const Bundle bundle(manifest_for({one_launch, several_launches}));
  check_retries(machine, failure, bundle, several_launches);
  const Bundle one_slice_of_k(manifest_for({{128, 16, 64}}, {small_design(), Toolchain::whole_array}));
  check_retries(machine, failure, one_slice_of_k, {100, 40, 60});

  // A lasting failure is an error, and the context works again once the device does.
  const Context npu = bundle.open(Backend::automatic);
  Random random(3);
  machine.fail_after(1, failure, 1000);
  const Index failed_before = machine->failed_runs;
  CHECK(expect_device_fault(npu, several_launches, random).c_str() == doctest::Contains(cause));
  CHECK(machine->failed_runs == failed_before + 3);  // the third launch was already queued
  CHECK(expect_device_fault(npu, one_launch, random).c_str() == doctest::Contains(cause));
  machine.fail_after(0, Failure::none, 0);
  check_same_as_exact(npu, several_launches, random);
}

TEST_CASE("a wait that expires is retried once") {
  check_failure(Failure::finishes_late, "the wait for the NPU timed out");
}
TEST_CASE("a time-out by the driver's watchdog is retried once") {
  check_failure(Failure::watchdog, "its driver ended the command");
}
TEST_CASE("an error state is retried once") { check_failure(Failure::error_state, "error state 5"); }
TEST_CASE("an aborted run is retried once") { check_failure(Failure::abort_state, "error state 6"); }
TEST_CASE("a run that completes without writing is retried once") {
  check_failure(Failure::writes_nothing, "did not write");
}

TEST_CASE("a wait that signals interrupt goes on") {
  const Machine machine;
  const Bundle bundle(manifest_for({one_launch}));
  setenv("XDNA_GEMM_WAIT_MS", "soon", 1);
  CHECK_ERROR(bundle.open(), "XDNA_GEMM_WAIT_MS is 'soon'");
  setenv("XDNA_GEMM_WAIT_MS", "60000", 1);
  const Context npu = bundle.open();
  Random random(4);
  machine->interruptions = 5;
  check_same_as_exact(npu, one_launch, random);
  CHECK(machine->interruptions == 0);
  CHECK(machine->contexts_made == 1);
  setenv("XDNA_GEMM_WAIT_MS", "20", 1);
}

TEST_CASE("a forked child neither uses nor closes its parent's NPU") {
  const Machine machine;
  const Bundle bundle(manifest_for({one_launch}));
  std::optional<Context> npu = Context({.backend = Backend::xrt, .manifest = bundle.path(), .threads = 1});
  Random random(5);
  check_same_as_exact(*npu, one_launch, random);
  const stand_in::Panel before = *machine;
  const pid_t child = fork();
  if (child == 0) {
    const auto is_refused = [](const auto& action) {
      try {
        action();
      } catch (const Error& error) {
        return std::string_view(error.what()).find("forked") != std::string_view::npos;
      }
      return false;
    };
    Matrix<float> c(1, 1);
    const bool refused = is_refused([&] { npu->gemm(Matrix<float>(1, 1), Matrix<float>(1, 1), c); }) &&
                         is_refused([&] { bundle.open(); });
    npu.reset();
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(std::tuple(machine->runs, machine->synced_bytes, machine->contexts_open, machine->buffer_bytes) ==
        std::tuple(before.runs, before.synced_bytes, before.contexts_open, before.buffer_bytes));
  check_same_as_exact(*npu, one_launch, random);
}

TEST_CASE("a retry after the watchdog needs no second free context") {
  const Machine machine;
  machine->free_contexts = 1;
  const Bundle bundle(manifest_for({one_launch}));
  const Context npu = bundle.open();
  Random random(3);
  machine.fail_after(0, Failure::watchdog);
  check_same_as_exact(npu, one_launch, random);
  CHECK(machine->failed_runs == 1);
}

}  // namespace
}  // namespace xdna_gemm::test
