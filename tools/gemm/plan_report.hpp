// What `plan` prints: as text in plan_text.cpp, and as JSON in plan_json.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gemm/products.hpp"
#include "xdna_gemm/cost.hpp"
#include "xdna_gemm/tune.hpp"

namespace xdna_gemm::cli {

struct PlannedGemm {
  Product gemm;
  Plan plan;
};

struct Step {
  std::optional<ModelDescription> model;  // none for a manifest
  Index tokens = 0;
  Design design;
  std::vector<PlannedGemm> gemms;
  Index calls = 0;
  Index launches = 0;
  double flops = 0;
  double padded_flops = 0;
  Estimate estimate;

  double padding_waste() const { return 1 - flops / padded_flops; }
};

std::string listed_roles(const Product& gemm);

// What the patterns of the design's schedules count.
std::string_view schedule_units(const Design& design);

// What the memory tiles do with B in a launch. Empty for a dataflow that has no slots.
std::string describe_slots(Shape launch, const Design& design);

// `transfers` adds the shims' schedules.
void print_plan_text(const Plan& plan, bool transfers);
void print_step_text(const Step& step, bool transfers);

// The first two throw before they print anything if there are too many transfers to list.
void print_plan_json(const Plan& plan, bool transfers);
void print_step_json(const Step& step, bool transfers);
void print_tuning_json(const Tuning& tuning);

}  // namespace xdna_gemm::cli
