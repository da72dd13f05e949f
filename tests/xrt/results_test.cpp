// What the backend computes on a sound machine, and what it asks of the driver meanwhile.
#include <doctest/doctest.h>

#include <set>
#include <thread>

#include "tests/support/same_bits.hpp"
#include "tests/xrt/machine.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {
namespace {

#ifdef FULL_SIZES
void check_gpt2_sizes(const Design& design) {
  const Machine machine(design.device);
  const std::vector<WorkloadGemm> workload = training_workload();
  REQUIRE(workload.size() == 12);
  const Bundle bundle(make_manifest(problem_requests(workload), {.design = design}));
  const Context npu = bundle.open();
  Random random(1);
  for (const auto& [shape, roles, calls] : workload) {
    const Index runs_before = machine->runs;
    check_large_same_as_exact(npu, shape, random);
    CHECK(machine->runs - runs_before == std::ssize(make_plan(shape, design).launches));
  }
  CHECK(machine->contexts_made == 1);
}

TEST_CASE("GPT-2's 12 sizes give the bits of exact on npu1") { check_gpt2_sizes({}); }
TEST_CASE("GPT-2's 12 sizes give the bits of exact on npu2") {
  check_gpt2_sizes({.device = npu2, .columns = 8});
}
#endif

TEST_CASE("ragged shapes give the bits of exact") {
  Random random(2);
  for (const Design& design :
       {small_design(npu1), small_design(npu2),
        Design{.device = npu1, .tile = {16, 16, 32}, .columns = 2, .b_layout = BLayout::row},
        Design{.device = npu2, .tile = {16, 16, 16}, .columns = 8, .format = Format::bfp16}}) {
    const Machine machine(design.device);
    const Bundle bundle(manifest_for({{65, 17, 63}}, {design}));
    const Context npu = bundle.open();
    CHECK(npu.backend() == Backend::xrt);
    CHECK(npu.design() == design);
    for (const Shape shape : {Shape{65, 17, 63}, Shape{1, 1, 1}, Shape{130, 7, 129}, Shape{3, 100, 257}})
      check_same_as_exact(npu, shape, random);
  }
}

TEST_CASE("products of several launches give the bits of exact") {
  const Machine machine;
  const Bundle bundle(manifest_for({{64, 16, 64}}));
  const Context npu = bundle.open();
  Random random(3);
  for (const Shape shape : {Shape{5, 20, 9000}, Shape{33000, 9, 5}}) {
    REQUIRE(make_plan(shape, npu.design()).launches.size() > 1);
    check_same_as_exact(npu, shape, random);
  }
}

TEST_CASE("100 shapes use one context") {
  const Machine machine;
  const Design design{.tile = {16, 8, 16}, .columns = 1};
  const Bundle bundle(manifest_for({design.block()}, {design}));
  const Context npu = bundle.open();
  Random random(4);
  std::set<std::string> launches;
  for (Index i = 0; i < 100; ++i) {
    const Shape shape{1 + 64 * (i % 2), 3 + 8 * (i / 2 % 10), 2 + 16 * (i / 20)};
    launches.insert(to_string(make_plan(shape, design).padded));
    check_same_as_exact(npu, shape, random);
  }
  CHECK(launches.size() == 100);
  CHECK(machine->contexts_made == 1);
}

TEST_CASE("a launch runs the bundle's own stream if there is one") {
  const Machine machine;
  const Shape listed{64, 32, 64};
  const Shape unlisted{64, 48, 64};
  Bundle bundle(manifest_for({listed}));
  // The same ops in the older and shorter encoding, which the backend never writes.
  const Artefact artefact = bundle.manifest().families.front().builds.front().stream;
  const std::vector<std::uint32_t> current = read_stream_file(bundle.path() / artefact.file);
  InstructionStream stream = decode_stream(current);
  stream.header.version = StreamVersion::v1_0;
  const std::vector<std::uint32_t> older = assemble_stream(stream);
  REQUIRE(older.size() < current.size());
  bundle.replace(artefact, {reinterpret_cast<const char*>(older.data()), older.size() * sizeof older[0]});

  const Context npu = bundle.open();
  Random random(5);
  check_same_as_exact(npu, listed, random);
  CHECK(machine->last_stream_words == std::ssize(older));
  check_same_as_exact(npu, unlisted, random);
  CHECK(machine->last_stream_words == std::ssize(current));
}

TEST_CASE("a repeated product allocates nothing and syncs packed weights once") {
  const Machine machine;
  const Shape shape{64, 512, 512};
  const Bundle bundle(manifest_for({shape}));
  const Context npu = bundle.open();
  const Context exact({.backend = Backend::exact, .design = npu.design()});
  Random random(6);
  Matrix<float> weights = gaussian(random, shape.k, shape.n);
  PackedMatrix packed = npu.pack(weights);
  const auto bytes_synced_by_a_product = [&] {
    const Matrix<float> a = gaussian(random, shape.m, shape.k);
    Matrix<float> c(shape.m, shape.n);
    Matrix<float> expected(shape.m, shape.n);
    const Index before = machine->synced_bytes;
    npu.gemm(a, packed, c);
    exact.gemm(a, weights, expected);
    CHECK(count_differences(c, expected) == 0);
    return machine->synced_bytes - before;
  };
  const Index a_and_c_bytes = shape.m * shape.k * 2 + shape.m * shape.n * 4;
  const Index b_bytes = shape.k * shape.n * 2;

  CHECK(bytes_synced_by_a_product() >= a_and_c_bytes + b_bytes);
  const Index buffers_made = machine->buffers_made;
  const Index steady_bytes = bytes_synced_by_a_product();
  CHECK(steady_bytes < a_and_c_bytes + shape.n * 4);  // the check that C was written costs under a row
  weights = gaussian(random, shape.k, shape.n);
  packed.refill(weights);
  CHECK(bytes_synced_by_a_product() == steady_bytes + b_bytes);
  CHECK(bytes_synced_by_a_product() == steady_bytes);
  CHECK(machine->buffers_made == buffers_made);
}

TEST_CASE("threads can share a context") {
  const Machine machine;
  const Bundle bundle(manifest_for({{64, 16, 64}}));
  const Context npu = bundle.open();
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (Index seed = 0; seed < 3; ++seed) {
    threads.emplace_back([&, seed] {
      Random random(seed);
      for (Index i = 1; i <= 5; ++i) check_same_as_exact(npu, {20 * i, 9 + 16 * seed, 70}, random);
    });
  }
}

// The narrow design is so slow on `many_rows` that one such product pays for a switch.
constexpr Shape few_rows{1, 64, 128};
constexpr Shape many_rows{1024, 256, 512};

Manifest two_families() {
  Manifest manifest = manifest_for({few_rows}, {{.tile = {16, 8, 16}, .columns = 1}});
  manifest.families.front().name = "narrow";
  manifest.families.front().rows = {.last = 64};
  Family& wide = manifest.families.emplace_back(manifest_for({{256, 64, 128}}, {}).families.front());
  wide.name = "wide";
  wide.rows = {.first = 65};
  return manifest;
}

TEST_CASE("a second family is loaded when it is first needed") {
  const Machine machine;
  const Bundle bundle(two_families());
  const Context npu = bundle.open();
  Random random(7);
  check_same_as_exact(npu, few_rows, random);
  CHECK(machine->contexts_made == 1);
  check_same_as_exact(npu, many_rows, random);
  check_same_as_exact(npu, {2, 70, 30}, random);
  CHECK(npu.families_used().size() == 2);
  CHECK(machine->contexts_made == 2);
  CHECK(machine->contexts_open == 2);
}

std::vector<Shape> shapes_of_distinct_launches(Index count) {
  std::vector<Shape> shapes;
  for (Index i = 1; i <= count; ++i) shapes.push_back({128, 16 * i, 64});
  return shapes;
}

TEST_CASE("a whole_array bundle keeps a context for each recent launch shape") {
  const Machine machine;
  const std::vector<Shape> shapes = shapes_of_distinct_launches(npu1.driver.hardware_contexts + 1);
  const Bundle bundle(manifest_for(shapes, {small_design(), Toolchain::whole_array}));
  const Context npu = bundle.open();
  Random random(8);
  // The first shape is always the most recent but one, so it is never evicted.
  for (const Shape shape : shapes) {
    check_same_as_exact(npu, shape, random);
    check_same_as_exact(npu, shapes.front(), random);
  }
  CHECK(machine->contexts_made == std::ssize(shapes));
  check_same_as_exact(npu, shapes[1], random);
  CHECK(machine->contexts_made == std::ssize(shapes) + 1);
  check_same_as_exact(npu, {200, 9, 70}, random);  // the bundle has no xclbin for it
}

TEST_CASE("a design that says it keeps stale parameters gets a context for each launch shape") {
  const Machine machine;
  const std::vector<Shape> shapes = shapes_of_distinct_launches(2);
  const Bundle bundle(manifest_for(shapes), {.rearms_barrier = false, .claims_to_rearm_barrier = false});
  const Context npu = bundle.open();
  Random random(9);
  for (int round = 0; round < 2; ++round) {
    for (const Shape shape : shapes) check_same_as_exact(npu, shape, random);
  }
  CHECK(machine->contexts_made == 2);
  check_same_as_exact(npu, {10, 50, 10}, random);
}

TEST_CASE("one free context is enough for any bundle") {
  const Machine machine;
  machine->free_contexts = 1;
  Random random(10);
  const std::vector<Shape> shapes = shapes_of_distinct_launches(2);
  const Bundle per_shape(manifest_for(shapes, {small_design(), Toolchain::whole_array}));
  for (const Context npu = per_shape.open(); const Shape shape : {shapes[0], shapes[1], shapes[0]})
    check_same_as_exact(npu, shape, random);
  CHECK(machine->contexts_made == 3);

  const Bundle per_family(two_families());
  check_same_as_exact(per_family.open(), {300, 70, 30}, random);
  CHECK(machine->contexts_made == 5);
}

}  // namespace
}  // namespace xdna_gemm::test
