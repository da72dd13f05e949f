// Golden bytes, on the simulator and against the layouts of mlir-aie's test bench.
#include "xdna_gemm/golden.hpp"

#include <cstring>
#include <map>

#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/verify/subject.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/simulator.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {
namespace {

struct GoldenFiles {
  GoldenFiles(Shape problem, const GoldenOptions& options) : golden(make_golden(problem, options)) {
    write_golden(folder.path(), golden);
  }

  std::string bytes(std::string_view name) const { return read_file(folder / name, 1 << 24); }

  InstructionStream stream() const {
    const Design& design = golden.buffers.design;
    return decode_stream(encode_stream(golden.buffers.padded(), design, default_placement(design)));
  }

  std::vector<float> simulate(const InstructionStream& ops) const {
    const std::string a = bytes("A.bin");
    const std::string b = bytes("B.bin");
    std::vector<float> c(bytes("C.bin").size() / sizeof(float));
    Simulator({.design = golden.buffers.design, .threads = 1})
        .run(assemble_stream(ops), std::as_bytes(std::span(a)), std::as_bytes(std::span(b)), c);
    return c;
  }

  Verdict check(const std::vector<float>& c) const {
    return check_product(golden.a, golden.b, golden.buffers.unpack(Operand::c, std::as_bytes(std::span(c))),
                         golden.buffers.design, 1);
  }

  ScratchFolder folder;
  Golden golden;
};

std::vector<PatchOp*> patches_of(InstructionStream& stream, Operand operand) {
  std::vector<PatchOp*> found;
  for (Op& op : stream.ops) {
    auto* const patch = std::get_if<PatchOp>(&op);
    if (patch != nullptr && patch->argument == static_cast<std::uint32_t>(operand)) found.push_back(patch);
  }
  return found;
}

}  // namespace

TEST_CASE("golden bytes give the golden C on the simulator") {
  for (int seed = 0; seed < (is_optimised ? 10 : 3); ++seed) {
    CAPTURE(seed);
    const auto [design, a, b] = any_subject(seed);
    const GoldenFiles files(
        {a.rows(), a.cols(), b.cols()},
        {.design = design, .inputs = seed < 5 ? GoldenInputs::random : GoldenInputs::integers});
    const std::vector<float> c = files.simulate(files.stream());
    CHECK(std::memcmp(c.data(), files.bytes("C.bin").data(), c.size() * sizeof(float)) == 0);
    const Golden read = read_golden(files.folder.path());
    CHECK(read.buffers.design == design);
    CHECK(check_product(read.a, read.b, read.c, design).model_bits);
  }
}

// In programming_examples/basic/matrix_multiplication, test.cpp copies plain vectors to the device, and
// common.h reads A[row K + k], B[k N + col] or with b_col_maj B[k + col K], and C[row N + col].
TEST_CASE("golden bytes lie as in mlir-aie's test bench") {
  const Shape size{256, 256, 64};
  for (const BLayout layout : {BLayout::row, BLayout::col}) {
    const Design design{.tile = {64, 128, 64}, .columns = 1, .b_layout = layout};
    CHECK_ERROR(check_design(design), "does not fit");
    const GoldenFiles files({size.m, size.k - 3, size.n}, {.design = design, .c_type = ElementType::bf16});
    const auto holds = [&](std::string_view name, const Matrix<float>& matrix, Index count, Index down,
                           Index across) {
      std::vector<Bf16> expected(count);
      for (Index row = 0; row < matrix.rows(); ++row) {
        for (Index col = 0; col < matrix.cols(); ++col)
          expected[row * down + col * across] = to_bf16(matrix(row, col));
      }
      const std::string bytes = files.bytes(name);
      return std::ranges::equal(std::as_bytes(std::span(bytes)), std::as_bytes(std::span(expected)));
    };
    const bool b_col_maj = layout == BLayout::col;
    CHECK(holds("A.bin", files.golden.a, size.m * size.k, size.k, 1));
    CHECK(holds("B.bin", files.golden.b, size.k * size.n, b_col_maj ? 1 : size.n, b_col_maj ? size.k : 1));
    CHECK(holds("C.bin", reference_bf16(product_on(Backend::exact, {}, files.golden.a, files.golden.b)),
                size.m * size.n, size.n, 1));
  }
}

TEST_CASE("what a damaged stream makes on the simulator is caught") {
  for (const Design& design : {Design{.tile = {16, 8, 16}}, fast_design(npu2, Format::bfp16)}) {
    if (design.dataflow == Dataflow::fused && !is_optimised) continue;
    const GoldenFiles files(design.block(), {.design = design});
    for (const Operand operand : {Operand::a, Operand::b, Operand::c}) {
      INFO(to_string(design), ": two streams of ", to_string(operand), " trade places");
      InstructionStream stream = files.stream();
      const std::vector<PatchOp*> patches = patches_of(stream, operand);
      std::swap(patches.at(1)->offset_bytes, patches.at(2)->offset_bytes);
      const Verdict verdict = files.check(files.simulate(stream));
      CHECK(verdict.cause() == Cause::misplaced);
      std::map<int, int> tiles_by_shim;
      for (const WrongTile& tile : verdict.tiles())
        ++tiles_by_shim[operand == Operand::a   ? tile.a_shim
                        : operand == Operand::b ? tile.b_shim
                                                : tile.c_shim];
      const int line = operand == Operand::a ? design.columns : 4;
      const auto shim_of = [&](int which) {
        return default_placement(design).channel(operand, which).column;
      };
      CHECK(tiles_by_shim == std::map<int, int>{{shim_of(1), line}, {shim_of(2), line}});
    }
    InstructionStream stream = files.stream();
    patches_of(stream, Operand::a).front()->offset_bytes += 4;
    const Verdict verdict = files.check(files.simulate(stream));
    CHECK(verdict.cause() == Cause::unknown);
    CHECK(std::ssize(verdict.tiles()) == design.columns);
  }
}

TEST_CASE("the quantiser gives the specification's values") {
  Random random(3);
  Matrix<float> matrix = gaussian(random, 70, 45);
  std::fill_n(&matrix(0, 0), 8, 1.999F);  // these reach 128
  std::fill_n(&matrix(1, 0), 8, 1.9921875F);
  std::fill_n(&matrix(2, 0), 8, -1.9921875F);
  for (const Rounding rounding : {Rounding::ties_to_even, Rounding::floor}) {
    const Matrix<float> expected = rounded_by_rows(matrix, {.format = Format::bfp16, .rounding = rounding});
    CHECK(count_differences(quantise_bfp16(Operand::a, matrix, rounding), expected) == 0);
    CHECK(count_differences(quantise_bfp16(Operand::b, matrix.transposed(), rounding),
                            expected.transposed()) == 0);
  }
  matrix(0, 0) = HUGE_VALF;
  const Matrix<float> spoilt = quantise_bfp16(Operand::a, matrix);
  CHECK(std::ranges::count_if(spoilt.values(), [](float value) { return std::isnan(value); }) == group_size);
}

}  // namespace xdna_gemm::test
