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

  explicit Rotary(const Config& config);

  // Turns every head in each row of `heads`, by that row's position.
  void turn(MatrixView<float> heads, std::span<const Index> positions, Direction direction, int threads);

 private:
  std::vector<float> frequencies_;  // in radians a position, for each pair of a head's channels
  std::vector<float> cosines_;      // [positions met so far, pairs]
  std::vector<float> sines_;
};

}  // namespace finetune
