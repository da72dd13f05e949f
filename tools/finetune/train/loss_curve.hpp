// A picture of a run's training loss.
#pragma once

#include <span>
#include <string>

#include "train/trainer.hpp"

namespace gpt2 {

// An SVG of under 20 kB, however long the run.
std::string loss_curve_svg(std::span<const StepRecord> history);

// Whether loss_curve_svg() made it.
bool is_loss_curve(std::string_view text);

}  // namespace gpt2
