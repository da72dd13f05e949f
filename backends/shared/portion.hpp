// Which corner of a product the NPU should take, so that little of its work is padding. Pure functions.
#pragma once

#include "src/front/settings.hpp"
#include "xdna_gemm/padding.hpp"

namespace xdna_gemm::shared {

// The launches that these settings give the shape.
Plan plan_for(Shape shape, const detail::Settings& settings);

NpuPortion portion_of(Shape whole, Shape on_npu, const detail::Settings& settings);

// All 0 if no corner keeps the limits. Its K and N do not depend on M, so one copy of a weight serves always.
Shape choose_corner(Shape whole, PaddingLimits limits, const detail::Settings& settings);

}  // namespace xdna_gemm::shared
