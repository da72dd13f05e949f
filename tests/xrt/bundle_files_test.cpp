// A bundle's files that are not what its manifest says, on the simulator and on the NPU.
#include <doctest/doctest.h>

#include "tests/support/errors.hpp"
#include "tests/support/same_bits.hpp"
#include "tests/xrt/machine.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {
namespace {

// Making a context runs only the first two.
const std::vector<Shape> three_shapes{{128, 16, 64}, {128, 32, 64}, {128, 48, 128}};
const Shape third = three_shapes[2];

std::string stream_bytes(Shape launch, const Design& design, const Placement& placement) {
  const std::vector<std::uint32_t> words = encode_stream(launch, design, placement);
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]};
}

// Nothing is launched, and the other shapes still run.
void check_third_is_refused(const Machine& machine, const Context& context, const std::string& cause) {
  Random random(1);
  Matrix<float> c(third.m, third.n);
  const Index runs = machine->runs;
  for (int attempt = 0; attempt < 2; ++attempt)
    CHECK_ERROR(context.gemm(gaussian(random, third.m, third.k), gaussian(random, third.k, third.n), c),
                cause.c_str());
  CHECK(machine->runs == runs);
  check_same_as_exact(context, three_shapes[0], random);
}

TEST_CASE("a sealed stream of another shape or design or placement is never launched") {
  const Machine machine;
  const Design design = small_design();
  Design transposed = design;
  transposed.b_layout = BLayout::row;
  const Placement placement = compiler_placement(design, 0);
  Placement other_cores = placement;
  for (CorePlacement& core : other_cores.cores) core.parameter_address += 64;
  const std::pair<std::string, std::string> faults[] = {
      {stream_bytes({128, 32, 128}, design, placement), "not a stream for 128x48x128"},
      {stream_bytes(third, transposed, placement), "not a stream for 128x48x128"},
      {stream_bytes(third, design, compiler_placement(design, 1)), "but the xclbin routes"},
      {stream_bytes(third, design, other_cores), "compiled for different cores"}};
  Bundle bundle(manifest_for(three_shapes));
  const Artefact stream = bundle.manifest().families.front().builds.at(2).stream;
  for (const auto& [contents, cause] : faults) {
    bundle.replace(stream, contents);
    for (const Backend backend : {Backend::sim, Backend::xrt})
      check_third_is_refused(machine, bundle.open(backend), cause);
  }
}

TEST_CASE("a file that changes after the context was made is refused until it is restored") {
  const Machine machine;
  for (const Toolchain toolchain : {Toolchain::builtin, Toolchain::iron, Toolchain::whole_array}) {
    const Bundle bundle(manifest_for(three_shapes, {small_design(), toolchain}));
    const LaunchArtefacts files = find_artefacts(bundle.manifest().families.front(), third);
    for (const Backend backend : {Backend::sim, Backend::xrt}) {
      for (const Artefact* const artefact : {files.stream, files.xclbin}) {
        const Context context = bundle.open(backend);
        const std::filesystem::path path = bundle.path() / artefact->file;
        const std::string sealed = read_file(path, 1 << 20);
        std::string changed = sealed;
        changed.back() ^= 1;
        write_file(path, changed);
        Random random(2);
        Matrix<float> c(third.m, third.n);
        CHECK_ERROR(context.gemm(gaussian(random, third.m, third.k), gaussian(random, third.k, third.n), c),
                    (artefact->file + " has the wrong SHA-256").c_str());
        write_file(path, sealed);
        check_same_as_exact(context, third, random);
      }
    }
  }
}

}  // namespace
}  // namespace xdna_gemm::test
