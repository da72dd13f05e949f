// A picture of a run's training and validation losses.
#pragma once

#include <span>
#include <string>

#include "train/trainer.hpp"

namespace finetune {

// An SVG of under 25 kB, however long the run.
std::string loss_curve_svg(std::span<const StepRecord> history, const ValidationLosses& validation = {});

// Whether loss_curve_svg() made it.
bool is_loss_curve(std::string_view text);

}  // namespace finetune
