#include "model/rotary.hpp"

#include <cmath>

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {

Rotary::Table::Table(const xdna_gemm::RotaryDescription& description, std::span<const double> stretch)
    : gain(static_cast<float>(description.gain)) {
  for (std::size_t pair = 0; pair < stretch.size(); ++pair) {
    const float exponent = static_cast<float>(pair) / static_cast<float>(stretch.size());
    const double plain = 1 / std::pow(static_cast<float>(description.theta), exponent);
    frequencies.push_back(static_cast<float>(plain / stretch[pair]));
  }
}

void Rotary::Table::reach(Index position) {
  for (Index next = std::ssize(sines) / std::ssize(frequencies); next <= position; ++next) {
    for (const float frequency : frequencies) {
      cosines.push_back(gain * std::cos(static_cast<float>(next) * frequency));
      sines.push_back(gain * std::sin(static_cast<float>(next) * frequency));
    }
  }
}

Rotary::Rotary(const xdna_gemm::RotaryDescription& description)
    : short_(description, description.stretch),
      long_(description, description.long_stretch),
      short_positions_(description.short_positions) {}

void Rotary::turn(MatrixView<float> heads, Index head_channels, std::span<const Index> positions,
                  std::span<const Index> lengths, Direction direction, int threads) {
  const Index pairs = std::ssize(short_.frequencies);
  const auto table_of = [&](Index row) -> Table& { return is_long(lengths[row]) ? long_ : short_; };
  for (Index row = 0; row < heads.rows; ++row) table_of(row).reach(positions[row]);
  parallel_for(heads.rows, threads, [&](Index row) {
    const auto of_row = [&](std::span<const float> table) {
      return table.subspan(positions[row] * pairs, pairs);
    };
    rows::rotate(of_row(table_of(row).cosines), of_row(table_of(row).sines), static_cast<float>(direction),
                 head_channels, row_of(heads, row));
  });
}

}  // namespace finetune
