// Folding an adapter into its model's weights.
#pragma once

#include "model/parameters.hpp"

namespace finetune {

// In f32. Returns what rounding the adapted weights to bf16 would then cost: the norm of that error, over the
// norm of the adapter's change.
double merge_adapter(const Parameters& adapter, Parameters& weights);

}  // namespace finetune
