#include "model/rotary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "model/loops.hpp"
#include "model/rows.hpp"

namespace finetune {

Rotary::Rotary(const Config& config) {
  const RotaryConfig& rotary = config.rotary;
  for (Index channel = 0; channel + 1 < config.head_channels; channel += 2) {
    const float exponent = static_cast<float>(channel) / static_cast<float>(config.head_channels);
    const double plain = 1 / std::pow(static_cast<float>(rotary.theta), exponent);
    const double turns = plain * rotary.original_positions / (2 * std::numbers::pi);
    const double kept =
        std::clamp((turns - rotary.low_turns) / (rotary.high_turns - rotary.low_turns), 0.0, 1.0);
    frequencies_.push_back(static_cast<float>(std::lerp(plain / rotary.factor, plain, kept)));
  }
}

void Rotary::turn(MatrixView<float> heads, std::span<const Index> positions, Direction direction,
                  int threads) {
  const Index pairs = std::ssize(frequencies_);
  const Index last = std::ranges::max(positions);
  for (Index position = std::ssize(sines_) / pairs; position <= last; ++position) {
    for (const float frequency : frequencies_) {
      cosines_.push_back(std::cos(static_cast<float>(position) * frequency));
      sines_.push_back(std::sin(static_cast<float>(position) * frequency));
    }
  }
  parallel_for(heads.rows, threads, [&](Index row) {
    const auto of_row = [&](std::span<const float> table) {
      return table.subspan(positions[row] * pairs, pairs);
    };
    for (Index col = 0; col < heads.cols; col += 2 * pairs) {
      rows::rotate(of_row(cosines_), of_row(sines_), static_cast<float>(direction),
                   row_of(heads, row).subspan(col, 2 * pairs));
    }
  });
}

}  // namespace finetune
