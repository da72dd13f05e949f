#include "xdna_gemm/limits.hpp"

#include <doctest/doctest.h>

#include <limits>

#include "tests/support/errors.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm {
namespace {

std::optional<Violation> bf16_violation(const Pattern& pattern) { return shim_violation(pattern, 2, npu1); }

TEST_CASE("a shim pattern may reach each limit but not pass it") {
  constexpr Index stride = Index{1} << 21;  // 2^20 words
  CHECK(!bf16_violation({2, {64, 2000, 1023, 2046}, {stride, stride, stride, 1}}));
  CHECK(bf16_violation({0, {65, 1, 2, 8}, {0, 0, 16, 1}}) == Violation{Limit::repeat_count, 65, 64});
  CHECK(bf16_violation({0, {1, 1, 1024, 8}, {0, 0, 16, 1}}) == Violation{Limit::run_count, 1024, 1023});
  CHECK(bf16_violation({0, {1, 1, 2, 2048}, {0, 0, 4096, 1}}) == Violation{Limit::run_words, 1024, 1023});
  for (std::size_t loop = 0; loop < 3; ++loop) {
    Pattern pattern{0, {2, 2, 2, 8}, {16, 16, 16, 1}};
    pattern.strides[loop] = stride + 2;
    CHECK(bf16_violation(pattern) == Violation{Limit::stride_words, 1048577, 1048576});
    pattern.sizes[loop] = 1;
    CHECK(!bf16_violation(pattern));
  }
}

TEST_CASE("a contiguous pattern is limited only by its length and repeats") {
  CHECK(!bf16_violation({0, {1, 3, 2000, 8}, {0, 16000, 8, 1}}));
  CHECK(bf16_violation({0, {1, 3, 2000, 8}, {0, 16002, 8, 1}}) == Violation{Limit::run_count, 2000, 1023});
  CHECK(!bf16_violation({0, {1, 1, 2000, 4096}, {0, 7, 4096, 1}}));
  CHECK(bf16_violation({0, {65, 1, 1, 4096}, {0, 0, 0, 1}}) == Violation{Limit::repeat_count, 65, 64});
  CHECK(bf16_violation({0, {1, 1, 1, Index{1} << 33}, {0, 0, 0, 1}}) ==
        Violation{Limit::length_words, 4294967296, 4294967295});
}

TEST_CASE("a shim moves whole words forwards") {
  const Pattern transpose{0, {1, 1, 8, 8}, {0, 0, 1, 8}};
  CHECK(bf16_violation(transpose) == Violation{Limit::alignment_bytes, 2, 4});
  CHECK(!shim_violation(transpose, 4, npu1));
  CHECK(bf16_violation({3, {1, 1, 1, 8}}) == Violation{Limit::alignment_bytes, 6, 4});
  CHECK(bf16_violation({0, {1, 1, 1, 7}}) == Violation{Limit::alignment_bytes, 14, 4});
  CHECK(bf16_violation({0, {1, 1, 2, 8}, {0, 0, 9, 1}}) == Violation{Limit::alignment_bytes, 18, 4});
  CHECK(bf16_violation({-2, {1, 1, 1, 8}}) == Violation{Limit::min_offset_elements, -2, 0});
  CHECK(bf16_violation({0, {1, 0, 1, 8}}) == Violation{Limit::min_size_count, 0, 1});
  CHECK(bf16_violation({0, {1, 2, 1, 8}}) == Violation{Limit::min_stride_elements, 0, 1});
  CHECK(!bf16_violation({0, {2, 1, 1, 8}}));
  constexpr Index huge = std::numeric_limits<Index>::max();
  CHECK(bf16_violation({huge, {1, huge, huge, huge}, {huge, huge, huge, huge}}));
}

TEST_CASE("an illegal design is refused with the limit and the figure") {
  CHECK_ERROR(check_design({.tile = {64, 64, 64}}),
              "needs 68864 bytes and has 65536; use a smaller tile or one C");
  CHECK_NOTHROW(check_design({.tile = {64, 64, 64}, .c_buffers = 1}));
  CHECK_ERROR(check_design({.tile = {16, 64, 688}}), "for B, a buffer of 22016 words");
  CHECK_ERROR(check_design({.tile = {256, 8, 16}}), "for C, 1024 runs");
  CHECK_ERROR(check_design({.tile = {8, 8, 16}}), "a multiple of 16x8x16");
  CHECK_NOTHROW(check_design({.device = npu2, .tile = {8, 8, 16}, .columns = 8}));
  CHECK_ERROR(check_design({.device = npu2, .tile = {8, 8, 16}, .format = Format::bfp16}), "16x8x16");
  CHECK_ERROR(check_design({.tile = {0, 64, 32}}), "is empty");
  CHECK_ERROR(check_design({.tile = {Index{1} << 40, 64, 32}}), "too large");
  CHECK_ERROR(check_design({.columns = 8}), "npu1 cannot use 8 columns");
  CHECK_ERROR(check_design({.columns = 3}), "power of two");
  CHECK_ERROR(check_design({.columns = 0}), "0 columns");
  CHECK_ERROR(check_design({.c_buffers = 3}), "3 C buffers");
  CHECK_ERROR(check_design({.device = npu1, .format = Format::bfp16}), "lacks the capability bfp16_matmul");
  CHECK_ERROR(make_plan({1, 1, 1}, {.format = Format::f32}), "only on the CPU");
}

TEST_CASE("a device is only data") {
  Design design;
  CHECK(design.device == find_device("npu1"));
  CHECK_ERROR(find_device("npu3"), "npu1, npu2");
  CHECK(memory_use(design).core_bytes == 2 * (8192 + 4096 + 8192) + 3328);
  design.device.shim.max_repeats = 3;
  CHECK(make_plan({256, 64, 768}, design).grid == Shape{1, 1, 2});
  design.device.memory_tile_bytes = 65536;
  CHECK_ERROR(check_design(design), "a memory tile needs 90112 bytes");
}

TEST_CASE("a launch that no plan would hold is refused") {
  CHECK_ERROR(make_schedule({100, 64, 128}, {}), "multiple of 256x64x128");
  CHECK_ERROR(make_schedule({0, 64, 128}, {}), "positive");
  CHECK_ERROR(make_schedule({Index{1} << 30, 64, 128}, {}), "4194304 row blocks");
  CHECK(launch_violation({256, 768, 50304}, {}) == Violation{Limit::repeat_count, 393, 64, Operand::a});
  CHECK(launch_violation({256, 50304, 768}, {}) ==
        Violation{Limit::stride_words, 3219456, 1048576, Operand::b});
}

}  // namespace
}  // namespace xdna_gemm
