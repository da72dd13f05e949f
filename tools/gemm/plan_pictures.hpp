// The SVG pictures of a plan's page. Whatever repeats is a pattern, so none grows with the plan.
#pragma once

#include <string>

#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::cli {

inline constexpr Index cell_pixels = 16;  // a tile, whatever its shape

// The patterns that tile_picture() refers to. A page holds them once.
std::string tile_patterns(const Design& design);

// The grid of cores, as a key to the colours.
std::string core_key(const Design& design);

// A, B and C, with each tile in the colour of the cores that use it. The plan must have a launch.
std::string tile_picture(const Plan& plan);

// How the launches divide C. The plan must have a launch.
std::string launch_picture(const Plan& plan);

// A launch's first blocks of C, numbered down each column in turn, with a shade for each panel of B.
std::string block_order_picture(Shape blocks);

}  // namespace xdna_gemm::cli
