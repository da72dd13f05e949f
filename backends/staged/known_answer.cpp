#include "backends/staged/known_answer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "support/fail.hpp"
#include "support/integer_check.hpp"
#include "xdna_gemm/arithmetic.hpp"
#include "xdna_gemm/verify.hpp"

namespace xdna_gemm::staged {
namespace {

// Blocks that need rounding go this far along K, so that the magnitudes of all of a sum's terms stay under
// 2^24.
constexpr Index rounded_depth = 256;

// Eight to a draw, since a launch that streams B has millions.
void draw_small_integers(std::span<Bf16> values, std::mt19937& random) {
  const std::array choices{to_bf16(-2.0F), to_bf16(-1.0F), to_bf16(0.0F), to_bf16(1.0F), to_bf16(2.0F)};
  std::uint32_t digits = 0;
  for (std::size_t i = 0; i < values.size(); ++i, digits /= choices.size()) {
    if (i % 8 == 0) digits = random();
    values[i] = choices[digits % choices.size()];
  }
}

// Calls `change` on the values of each block of bfp16 that lies within rounded_depth.
template <class Change>
void change_blocks(MatrixView<Bf16> lines, const Change& change) {
  for (Index line = 0; line < lines.rows; ++line) {
    for (Index first = 0; first < std::min(lines.cols, rounded_depth); first += group_size) {
      std::array<float, group_size> block{};
      for (Index k = 0; k < group_size; ++k) block[k] = to_float(lines(line, first + k));
      change(block);
      for (Index k = 0; k < group_size; ++k) lines(line, first + k) = to_bf16(block[k]);
    }
  }
}

// One value from 256 to 494 makes a block's unit 4, so the others lie on, between and halfway between its
// steps. No mantissa nears 128, where the hardware's rule is not known.
void draw_block_to_round(std::span<float> block, std::mt19937& random) {
  for (float& value : block) value = static_cast<float>(random() % 121) - 60;
  const auto largest = static_cast<float>(256 + 2 * (random() % 120));
  const float sign = random() % 2 == 0 ? 1 : -1;
  block[random() % group_size] = sign * largest;
}

void round_block(std::span<float, group_size> block, Rounding rounding) {
  const auto [exponent, mantissas] = to_bfp16(block, rounding);
  for (Index k = 0; k < group_size; ++k)
    block[k] = std::ldexp(static_cast<float>(mantissas[k]), exponent - 133);
}

SharedBuffer filled(Driver& driver, Operand operand, const OperandLayout& layout, InputView values) {
  SharedBuffer buffer = driver.allocate(operand, layout.bytes());
  if (operand == Operand::c) {
    std::fill_n(static_cast<float*>(buffer->data()), layout.bytes() / word_bytes,
                std::numeric_limits<float>::quiet_NaN());
  } else {
    layout.pack(values, {static_cast<std::byte*>(buffer->data()), static_cast<std::size_t>(layout.bytes())});
  }
  buffer->sync_to_device(0, layout.bytes());
  return buffer;
}

}  // namespace

KnownAnswer::KnownAnswer(Driver& driver, Shape launch, const Design& design, unsigned seed)
    : design_(design),
      a_(launch.m, launch.k),
      b_(launch.k, launch.n),
      c_layout_(operand_layout(Operand::c, launch, design)) {
  std::mt19937 random(seed);
  draw_small_integers(a_.values(), random);
  draw_small_integers(b_.values(), random);
  // Where the host makes B's blocks, their exponents must vary to be told apart. The cores make A's.
  const OperandLayout b_layout = operand_layout(Operand::b, launch, design);
  const bool in_blocks = b_layout.storage == Storage::bfp16_panels;
  if (in_blocks) {
    change_blocks(a_, [&](auto& block) { draw_block_to_round(block, random); });
    change_blocks(b_.transposed(), [&](auto& block) {
      const auto scale = static_cast<float>(1 << random() % 4);
      for (float& value : block) value *= scale;
    });
  }
  buffers_ = {filled(driver, Operand::a, operand_layout(Operand::a, launch, design), a_),
              filled(driver, Operand::b, b_layout, b_), filled(driver, Operand::c, c_layout_, {})};
  if (in_blocks)
    change_blocks(rounded_a_.emplace(a_), [&](auto& block) { round_block(block, design.rounding); });
}

void KnownAnswer::check() const {
  buffers_.c->sync_from_device(0, c_layout_.bytes());
  std::mt19937_64 random;
  const MatrixView<const float> c{static_cast<float*>(buffers_.c->data()), a_.rows(), b_.cols(),
                                  c_layout_.pitch, 1};
  const Index wrong = count_inexact_rows(rounded_a_ ? *rounded_a_ : a_, b_, c, random);
  if (wrong == 0) return;
  // On one thread: this one holds off fork(), which a teammate could end up waiting for.
  const Verdict verdict = check_product(a_, b_, c, design_, 1);
  fail(ErrorCode::device_fault, "{} of {} rows are wrong; {}{}", wrong, a_.rows(),
       verdict.passed() ? "C is not exact, though it is otherwise " : "", to_string(verdict));
}

}  // namespace xdna_gemm::staged
