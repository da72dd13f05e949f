// Rotary positions. The angles are rounded to f32 where Transformers rounds them, since models are trained
// so.
#pragma once

#include <span>
#include <vector>

#include "model/config.hpp"

namespace finetune {

class Rotary {
 public:
  enum class Direction { forwards = 1, back = -1 };

  explicit Rotary(const xdna_gemm::RotaryDescription& description);

  // A sequence's length picks its frequencies, so keys that were turned at one length may not serve another.
  bool is_long(Index length) const { return !long_.frequencies.empty() && length > short_positions_; }

  // Turns every head in each row of `heads`, by that row's position. `lengths` are those of the rows'
  // sequences.
  void turn(MatrixView<float> heads, Index head_channels, std::span<const Index> positions,
            std::span<const Index> lengths, Direction direction, int threads);

 private:
  struct Table {
    Table(const xdna_gemm::RotaryDescription& description, std::span<const double> stretch);
    void reach(Index position);

    std::vector<float> frequencies;  // in radians a position, for each pair of channels that turn
    float gain;
    std::vector<float> cosines;  // [positions met so far, pairs]
    std::vector<float> sines;
  };

  Table short_;
  Table long_;
  Index short_positions_;
};

}  // namespace finetune
