// The design that options give, whichever API they come through.
#include "tests/support/errors.hpp"
#include "xdna_gemm/named_options.hpp"

namespace xdna_gemm::test {
namespace {

using Given = decltype(DesignFlags::given);

Design design_of(const Given& given, const std::optional<std::string>& name = {}) {
  return DesignFlags{name, given}.design();
}

static_assert(Design{}.device == npu1 && Design{}.columns == 4);
static_assert(Design{.device = npu2}.columns == 8);
static_assert(Design{.format = Format::bfp16}.device == npu2);

TEST_CASE("a device or bfp16 alone gives the fast design and anything else starts from the paper's") {
  const Design fused{npu2,           {64, 128, 64}, 8, Format::bfp16, BLayout::col, 1, Rounding::ties_to_even,
                     Dataflow::fused};
  CHECK(design_of({}) == Design{npu1, {64, 64, 32}, 4, Format::bf16, BLayout::col, 2});
  CHECK(design_of({{"format", "bf16"}}) == Design{});
  CHECK(design_of({{"device", "npu1"}}) == Design{.tile = {64, 64, 64}, .c_buffers = 1});
  CHECK(design_of({}, "fast") == design_of({{"device", "npu1"}}));
  CHECK(design_of({{"format", "bfp16"}}) == fused);
  CHECK(design_of({{"format", "bfp16"}, {"dataflow", "fused"}}) == fused);
  CHECK(design_of({{"format", "bfp16"}, {"rounding", "floor"}}).dataflow == Dataflow::fused);
  CHECK(design_of({{"format", "bfp16"}}, "paper") == Design{.format = Format::bfp16});
  CHECK(design_of({{"format", "bfp16"}, {"columns", "4"}}, "fast").block() == Shape{256, 128, 256});
  for (const Given::value_type& part :
       Given{{"tile", "64x64x32"}, {"columns", "8"}, {"b_layout", "col"}, {"c_buffers", "2"}})
    CHECK(design_of({{"device", "npu2"}, part}) == Design{.device = npu2});
}

TEST_CASE("a design's options give that design again") {
  for (const Design& design :
       {Design{}, fast_design(npu2, Format::bfp16),
        Design{npu2, {32, 24, 16}, 2, Format::bfp16, BLayout::row, 1, Rounding::floor}}) {
    Given given;
    for (const DesignOption& option : design_options()) given.emplace(option.name, option.get(design));
    CHECK(design_of(given) == design);
  }
}

TEST_CASE("what a design cannot honour is refused") {
  CHECK_ERROR(design_of({}, "quick"), "paper, fast");
  CHECK_ERROR(design_of({{"colums", "4"}}), "no option 'colums'");
  CHECK_ERROR(design_of({{"columns", "four"}}), "the option columns");
  CHECK_ERROR(design_of({{"device", "npu1"}, {"format", "bfp16"}}), "npu1 lacks");
  CHECK_ERROR(design_of({{"dataflow", "fused"}}), "only bfp16");
  for (const Given::value_type& part :
       Given{{"tile", "64x64x32"}, {"columns", "2"}, {"b_layout", "row"}, {"c_buffers", "2"}})
    CHECK_ERROR(design_of({{"format", "bfp16"}, part}, "fast"), "start from paper");
}

}  // namespace
}  // namespace xdna_gemm::test
