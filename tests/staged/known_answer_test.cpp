// A fused family's first load, on devices that each differ from what we expect in one way.
#include "backends/staged/known_answer.hpp"

#include <cmath>
#include <functional>

#include "backends/sim/sim_driver.hpp"
#include "backends/staged/staged_engine.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/xclbin_writer.hpp"
#include "xdna_gemm/manifest.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {
namespace {

// A launch's inputs, which a flaw changes to what its cores would then receive.
struct Received {
  Shape launch;
  std::span<Bf16> a;
  std::span<std::byte> b;
};
using Flaw = std::function<void(const Received&)>;

class FlawedContext final : public staged::HardwareContext {
 public:
  FlawedContext(std::unique_ptr<HardwareContext> sound, Flaw flaw)
      : sound_(std::move(sound)), flaw_(std::move(flaw)) {}

  staged::SharedBuffer allocate_stream(Index bytes) override { return sound_->allocate_stream(bytes); }
  void wait() override { sound_->wait(); }

  void start(Shape launch, const staged::SharedBuffer& stream,
             const staged::LaunchBuffers& buffers) override {
    flaw_({launch,
           {static_cast<Bf16*>(buffers.a->data()), static_cast<std::size_t>(launch.m * launch.k)},
           {static_cast<std::byte*>(buffers.b->data()),
            static_cast<std::size_t>(launch.k * launch.n / 8 * 9)}});
    sound_->start(launch, stream, buffers);
  }

 private:
  std::unique_ptr<HardwareContext> sound_;
  Flaw flaw_;
};

class FlawedDriver final : public staged::Driver {
 public:
  FlawedDriver(Flaw flaw, Rounding of_cores) : flaw_(std::move(flaw)), of_cores_(of_cores) {}

  std::unique_ptr<staged::HardwareContext> load(const staged::Image& image) override {
    staged::Image actual = image;
    actual.design.rounding = of_cores_;
    return std::make_unique<FlawedContext>(sound_->load(actual), flaw_);
  }
  staged::SharedBuffer allocate(Operand operand, Index bytes) override {
    return sound_->allocate(operand, bytes);
  }

 private:
  std::unique_ptr<Driver> sound_ = sim::make_driver(find_target(), 1);
  Flaw flaw_;
  Rounding of_cores_;
};

// Loads a bundle whose only compiled launch is one block.
void load_fused_family(const Flaw& flaw, Rounding of_cores = Rounding::ties_to_even) {
  const ScratchFolder folder;
  const Shape launch = fused_design.block();
  const Placement placement = compiler_placement(fused_design, 0);
  Manifest manifest = make_manifest(std::vector<ProblemRequest>{{launch}}, {fused_design});
  write_stream_file(folder / "stream.bin", encode_stream(launch, fused_design, placement));
  Family& family = manifest.families.at(0);
  family.xclbin = hash_artefact(folder.file("fused.xclbin", make_xclbin(fused_design, placement)));
  family.rearms_barrier = true;
  family.builds.push_back({.launch = launch, .stream = hash_artefact(folder / "stream.bin")});
  manifest.toolchain_version = "test";
  write_manifest(folder.path(), manifest);
  staged::make_engine(detail::resolve({.backend = Backend::sim, .manifest = folder.path()}),
                      std::make_unique<FlawedDriver>(flaw, of_cores));
}

void check_exposed(const Flaw& flaw, Rounding of_cores = Rounding::ties_to_even) {
  CHECK_ERROR(load_fused_family(flaw, of_cores),
              " for C. This NPU or its compiler may not take the fused "
              "dataflow's bytes, rounding or slots as we expect: build a bundle with --design paper");
}

// In each group of `rows` x `cols` runs of `run` elements, reads by columns what was written by rows.
template <class T>
void transpose_runs(std::span<T> all, Index rows, Index cols, Index run) {
  const std::vector<T> was(all.begin(), all.end());
  for (Index i = 0; i < std::ssize(all) / run; ++i) {
    const Index within = i % (rows * cols);
    std::copy_n(&was[(i - within + within % rows * cols + within / rows) * run], run, &all[i * run]);
  }
}

TEST_CASE("known answers expose a wrong order of bytes") {
  SUBCASE("the exponent comes last") {
    check_exposed([](const Received& in) {
      // In one sub-tile only, since the simulator is slow with blocks that no packer would make.
      for (auto block = in.b.begin(); block != in.b.begin() + 72; block += 9)
        std::rotate(block, block + 1, block + 9);
    });
  }
  SUBCASE("mantissas descend") {
    check_exposed([](const Received& in) {
      for (auto block = in.b.begin(); block != in.b.end(); block += 9) std::reverse(block + 1, block + 9);
    });
  }
  SUBCASE("neighbours trade exponents") {
    check_exposed([](const Received& in) {
      for (std::size_t i = 0; i < in.b.size(); i += 18) std::swap(in.b[i], in.b[i + 9]);
    });
  }
  SUBCASE("blocks go down K first") {
    check_exposed([](const Received& in) { transpose_runs(in.b, 16, 8, 9); });
  }
  SUBCASE("sub-tiles go across first") {
    check_exposed([](const Received& in) { transpose_runs(in.b, 8, 16, 72); });
  }
  SUBCASE("tiles go across first") {
    check_exposed(
        [](const Received& in) { transpose_runs(in.b, in.launch.n / 64, in.launch.k / 128, 9216); });
  }
}

TEST_CASE("known answers expose a wrong order of bands") {
  SUBCASE("the lower band comes first") {
    check_exposed([](const Received& in) {
      for (auto tile = in.a.begin(); tile != in.a.end(); tile += 8192)
        std::rotate(tile, tile + 4096, tile + 8192);
    });
  }
  SUBCASE("a band goes down all of K before the next") {
    check_exposed([](const Received& in) { transpose_runs(in.a, in.launch.k / 128, 2, 4096); });
  }
  SUBCASE("strips are not dealt out to the streams") {
    check_exposed([](const Received& in) { transpose_runs(in.a, 4, in.launch.m / 256, 64 * in.launch.k); });
  }
}

TEST_CASE("known answers expose any other rounding in the cores") {
  check_exposed([](const Received&) {}, Rounding::floor);
  using Round = float (*)(float);
  const Round others[] = {[](float x) { return std::trunc(x); }, [](float x) { return std::round(x); },
                          [](float x) { return std::floor(x + 0.5F); },
                          [](float x) { return std::ceil(x - 0.5F); }};
  for (const Round round : others) {
    check_exposed([round](const Received& in) {
      for (std::size_t first = 0; first < in.a.size(); first += 8) {
        const std::span block = in.a.subspan(first, 8);
        float largest = 1;
        for (const Bf16 value : block) largest = std::max(largest, std::abs(to_float(value)));
        const float unit = std::ldexp(1.0F, std::ilogb(largest) - 6);
        for (Bf16& value : block) value = to_bf16(round(to_float(value) / unit) * unit);
      }
    });
  }
}

TEST_CASE("known answers do not depend on the adder") {
  for (const Rounding rounding : {Rounding::ties_to_even, Rounding::floor}) {
    Design design = fused_design;
    design.rounding = rounding;
    const Shape launch{256, 384, 256};
    const staged::KnownAnswer known(*sim::make_driver(find_target(), 1), launch, design, 1);
    const auto unpacked = [&](Operand operand, const staged::SharedBuffer& buffer, Matrix<float> values) {
      operand_layout(operand, launch, design)
          .unpack({static_cast<std::byte*>(buffer->data()), static_cast<std::size_t>(buffer->bytes())},
                  values);
      return values;
    };
    const Matrix<float> a = unpacked(Operand::a, known.buffers().a, {launch.m, launch.k});
    const Matrix<float> b = unpacked(Operand::b, known.buffers().b, {launch.k, launch.n});
    const MatrixView<float> c{static_cast<float*>(known.buffers().c->data()), launch.m, launch.n,
                              operand_layout(Operand::c, launch, design).pitch, 1};
    Context({.design = design}).gemm(a, b, c);  // the CPU adds each product by itself, by IEEE 754
    CHECK_NOTHROW(known.check());
    Context().gemm(a, b, c);  // with no blocks at all
    CHECK_ERROR(known.check(), "256 of 256 rows are wrong");
    CHECK_ERROR(known.check(), "tiles are wrong. format: A and B were left in bf16");
  }
}

#ifdef NDEBUG  // these reach the launch that streams B, which under the sanitizers would take minutes

constexpr Index most_resident_k = 4992;

TEST_CASE("a sound device passes known answers with B resident and streamed and resident again") {
  std::vector<Shape> launches;
  load_fused_family([&](const Received& in) { launches.push_back(in.launch); });
  REQUIRE(launches.size() == 4);
  CHECK(std::max(launches[1].k, launches[3].k) <= most_resident_k);
  CHECK(launches[2].k > most_resident_k);
}

TEST_CASE("known answers expose a stale slot") {
  constexpr std::size_t slot_bytes = 9216 / 8;  // the least: an eighth of one tile
  // The first slot of the first column keeps what the launch before had there.
  const auto stale_when = [](bool was_streamed, bool is_streamed) -> Flaw {
    return [=, before = Shape{}, left = std::vector<std::byte>()](const Received& in) mutable {
      const std::vector<std::byte> stale = std::exchange(left, {in.b.begin(), in.b.begin() + slot_bytes});
      const bool applies = (std::exchange(before, in.launch).k > most_resident_k) == was_streamed &&
                           (in.launch.k > most_resident_k) == is_streamed;
      if (applies) std::ranges::copy(stale, in.b.begin());
    };
  };
  SUBCASE("resident after resident") { check_exposed(stale_when(false, false)); }
  SUBCASE("streamed after resident") { check_exposed(stale_when(false, true)); }
  SUBCASE("resident after streamed") { check_exposed(stale_when(true, false)); }
  const auto stale_in_second_block = [](bool is_streamed) -> Flaw {
    return [=](const Received& in) {
      if (in.launch.n > 256 && (in.launch.k > most_resident_k) == is_streamed)
        std::copy_n(in.b.begin(), slot_bytes, in.b.begin() + 256 * in.launch.k / 8 * 9);
    };
  };
  SUBCASE("a resident block of columns after another") { check_exposed(stale_in_second_block(false)); }
  SUBCASE("a streamed block of columns after another") { check_exposed(stale_in_second_block(true)); }
}

#endif

}  // namespace
}  // namespace xdna_gemm::test
