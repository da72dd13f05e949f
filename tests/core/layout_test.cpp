// The fused dataflow's packers, against scalar ones that share no code with the library.
#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>

#include "src/pack/operand_packer.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/matrices.hpp"

namespace xdna_gemm::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using NineBytes = std::array<std::uint8_t, 9>;

// The least exponent that covers every value, and under which no mantissa is 128.
NineBytes reference_block(const std::array<float, 8>& values, Rounding rounding) {
  int exponent = 0;
  for (const float value : values) {
    if (value != 0) exponent = std::max(exponent, std::isfinite(value) ? std::ilogb(value) + 127 : 255);
  }
  for (; exponent < 255; ++exponent) {
    NineBytes bytes{static_cast<std::uint8_t>(exponent)};
    bool fits = true;
    for (int k = 0; k < 8; ++k) {
      const double scaled = std::ldexp(double{values[k]}, 133 - exponent);
      const double mantissa = rounding == Rounding::floor ? std::floor(scaled) : std::nearbyint(scaled);
      fits &= mantissa < 128;
      bytes[1 + k] = static_cast<std::uint8_t>(static_cast<int>(mantissa));
    }
    if (fits) return bytes;
  }
  return {255};
}

// Both walk the buffer in the order that a core reads it. `stored` has K along its rows.
Bytes reference_bytes(const Matrix<float>& stored, const OperandLayout& layout) {
  const auto at = [&](Index row, Index k) {
    return row < stored.rows() && k < stored.cols() ? reference_bf16(stored(row, k)) : 0;
  };
  Bytes bytes;
  const auto add_tile_of_b = [&](Index top, Index left) {
    for (Index group = top; group < top + 64; group += 8) {
      for (Index k = left; k < left + 128; k += 8) {
        for (Index row = group; row < group + 8; ++row) {
          std::array<float, 8> values{};
          for (int i = 0; i < 8; ++i) values[i] = at(row, k + i);
          const NineBytes block = reference_block(values, layout.rounding);
          bytes.insert(bytes.end(), block.begin(), block.end());
        }
      }
    }
  };
  const auto add_tile_of_a = [&](Index top, Index left) {
    for (Index i = 0; i < 64 * 128; ++i) {
      const auto bits = std::bit_cast<std::uint32_t>(at(top + i / 128, left + i % 128));
      bytes.push_back(bits >> 16 & 0xFF);
      bytes.push_back(bits >> 24);
    }
  };
  const Index streams = layout.storage == Storage::bf16_bands ? 4 : 1;
  for (Index stream = 0; stream < streams; ++stream) {
    for (Index top = 64 * stream; top < layout.rows; top += 64 * streams) {
      for (Index left = 0; left < layout.cols; left += 128)
        streams == 1 ? add_tile_of_b(top, left) : add_tile_of_a(top, left);
    }
  }
  return bytes;
}

// Aligned as a device's buffer is, or else one byte off, and with untouched bytes on both sides.
class GuardedBytes {
 public:
  GuardedBytes(Index size, bool aligned) : all_(size + 192, mark), size_(size) {
    first_ = 128 - static_cast<Index>(reinterpret_cast<std::uintptr_t>(all_.data()) % 64) + (aligned ? 0 : 1);
  }

  std::byte* data() { return reinterpret_cast<std::byte*>(all_.data() + first_); }

  bool holds_only(const Bytes& expected) const {
    Bytes whole(all_.size(), mark);
    std::ranges::copy(expected, whole.begin() + first_);
    return std::ssize(expected) == size_ && whole == all_;
  }

 private:
  static constexpr std::uint8_t mark = 0xA5;
  Bytes all_;
  Index size_;
  Index first_;
};

void check_every_packer(const Matrix<float>& stored, const OperandLayout& layout, Layout strides, int threads,
                        bool aligned = true) {
  const Bytes expected = reference_bytes(stored, layout);
  const Strided<float> wide(stored, strides);
  const Strided<Bf16> narrow(reference_bf16(stored), strides);
  for (Index i = 0; i < std::ssize(stored.values()); ++i) {  // a user's bf16 may be subnormal, or any NaN
    const auto bits = std::bit_cast<std::uint32_t>(stored.values()[i]);
    if (bits % 0x10000 == 0) narrow.view()(i / stored.cols(), i % stored.cols()).bits = bits >> 16;
  }
  for (const CpuTarget target : runnable_targets()) {
    for (const InputView source : {InputView(wide.view()), InputView(narrow.view())}) {
      GuardedBytes packed(layout.bytes(), aligned);
      OperandPacker(target, threads).pack(source, layout, {0, layout.rows}, {0, layout.cols}, packed.data());
      CHECK_MESSAGE(packed.holds_only(expected), to_string(layout.storage), " on ", target.name(), " from ",
                    stored.rows(), "x", stored.cols(), " in layout ", static_cast<int>(strides));
    }
  }
}

OperandLayout panels_for(const Matrix<float>& stored, Rounding rounding) {
  return {.storage = Storage::bfp16_panels,
          .rows = round_up(stored.rows() + 1, 64),
          .cols = round_up(stored.cols() + 1, 128),
          .rounding = rounding};
}

TEST_CASE("blocks that were worked out on paper") {
  const float endless = std::numeric_limits<float>::infinity();
  const std::tuple<std::array<float, 8>, Rounding, NineBytes> cases[] = {
      {{64, 0.5, 1.5, -0.5, -1.5, 2.75, -127.5, 1e-30F},
       Rounding::ties_to_even,
       {133, 64, 0, 2, 0, 254, 3, 128, 0}},
      {{64, 0.5, 1.5, -0.5, -1.5, 2.75, -127.5, -1e-30F},
       Rounding::floor,
       {133, 64, 0, 1, 255, 254, 2, 128, 255}},
      {{127.5, 3, 5}, Rounding::ties_to_even, {134, 64, 2, 2}},
      {{127.5, 3, 5}, Rounding::floor, {133, 127, 3, 5}},
      {{0x1p-126F, 0x1p-127F}, Rounding::ties_to_even, {1, 64}},
      {{0x1.FEp127F, 1}, Rounding::ties_to_even, {255}},
      {{1, -endless}, Rounding::floor, {255}}};
  for (const auto& [values, rounding, expected] : cases) {
    Bytes bytes(64 * 128 / 8 * 9);
    OperandLayout{.storage = Storage::bfp16_panels, .rows = 64, .cols = 128, .rounding = rounding}.pack(
        row_major(values.data(), 1, 8), std::as_writable_bytes(std::span(bytes)));
    CHECK(std::ranges::equal(std::span(bytes).first(9), expected));
  }
}

TEST_CASE("every bf16 leads a block and follows in others on every target") {
  Random random(1);
  Matrix<float> stored(256, 8 * 256);
  for (std::uint32_t leader = 0; leader < 0x10000; ++leader) {
    const std::span block = stored.values().subspan(8 * leader, 8);
    const Index field = leader >> 7 & 0xFF;
    for (float& value : block) {
      // Most are near enough to keep some bits, and the rest lie anywhere below.
      const Index own = uniform(random, random() % 4 == 0 ? 0 : std::max<Index>(0, field - 9), field);
      value = std::bit_cast<float>(static_cast<std::uint32_t>((random() & 0x807F) | own << 7) << 16);
    }
    block[random() % 8] = std::bit_cast<float>(leader << 16);
  }
  for (const Rounding rounding : {Rounding::ties_to_even, Rounding::floor}) {
    const OperandLayout layout{
        .storage = Storage::bfp16_panels, .rows = 256, .cols = 2048, .rounding = rounding};
    for (const Layout strides : {Layout::rows, Layout::cols}) check_every_packer(stored, layout, strides, 1);
  }
}

TEST_CASE("panels and bands are right for ragged sizes and any strides and threads") {
  Random random(2);
  for (int trial = 0; trial < 12; ++trial) {
    const bool tall = trial % 4 < 2;
    const Matrix<float> stored = gaussian(random, uniform(random, tall ? 520 : 0, tall ? 600 : 70),
                                          uniform(random, tall ? 0 : 520, tall ? 140 : 600));
    const OperandLayout panels = panels_for(stored, trial < 6 ? Rounding::ties_to_even : Rounding::floor);
    check_every_packer(stored, panels, layouts[trial % 6], 1 + trial % 3, trial % 5 != 0);
    if (trial < 6)
      check_every_packer(stored, {Storage::bf16_bands, round_up(panels.rows, 256), panels.cols},
                         layouts[trial], 2);
  }
}

TEST_CASE("parts that are cut at multiples of 64 either way make the same bytes") {
  Random random(3);
  const Matrix<float> stored = gaussian(random, 300, 200);
  for (const Storage storage : {Storage::bfp16_panels, Storage::bf16_bands}) {
    const OperandLayout layout{storage, 512, 256};
    const Bytes expected = reference_bytes(stored, layout);
    for (const Layout strides : {Layout::rows, Layout::cols}) {
      const Strided<float> source(stored, strides);
      for (const CpuTarget target : runnable_targets()) {
        GuardedBytes packed(layout.bytes(), true);
        for (const Range rows : {Range{256, 512}, Range{64, 256}, Range{0, 64}}) {
          for (const Range cols : {Range{192, 256}, Range{0, 64}, Range{64, 192}}) {
            const InputView part = source.view().block(rows.begin, cols.begin, rows.overlap({0, 300}).size(),
                                                       cols.overlap({0, 200}).size());
            OperandPacker(target, 2).pack(part, layout, rows, cols, packed.data());
          }
        }
        CHECK(packed.holds_only(expected));
      }
    }
  }
}

TEST_CASE("packing neither heeds nor changes the caller's rounding mode") {
  Random random(4);
  const Matrix<float> stored = gaussian(random, 9, 50);
  for (const Rounding rounding : {Rounding::ties_to_even, Rounding::floor}) {
    const OperandLayout layout = panels_for(stored, rounding);
    Bytes packed(layout.bytes());
    std::fesetround(FE_UPWARD);
    layout.pack(stored, std::as_writable_bytes(std::span(packed)));
    CHECK(std::fegetround() == FE_UPWARD);
    std::fesetround(FE_TONEAREST);
    CHECK((packed == reference_bytes(stored, layout)));
  }
}

TEST_CASE("a layout of broken tiles is refused") {
  std::vector<std::byte> buffer(1 << 16);
  Matrix<float> operand(8, 8);
  CHECK_ERROR((OperandLayout{Storage::bfp16_panels, 64, 72}.pack(operand, buffer)), "128 columns");
  CHECK_ERROR((OperandLayout{Storage::bf16_bands, 64, 128}.unpack(buffer, operand)), "256 rows");
}

}  // namespace
}  // namespace xdna_gemm::test
