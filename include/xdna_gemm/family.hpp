// Which of a manifest's families runs each product. Changing family changes the NPU's context, which costs
// as much as many launches, so the choice depends on the products that came before.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "xdna_gemm/export.h"
#include "xdna_gemm/manifest.hpp"

namespace xdna_gemm {

inline constexpr double context_switch_dispatches = 15;

// `argument` unless it is empty, then XDNA_GEMM_FAMILY, then "auto". Give the result to a FamilyChooser.
XDNA_GEMM_API std::string family_selection(std::string_view argument = {});

// A plan's estimated time on the NPU (cost.hpp), in dispatches.
XDNA_GEMM_API double estimated_dispatches(const Plan& plan);

// A product's home is the enabled family whose rows include its M, or else come nearest. The first product
// runs at home. Later ones stay with the family in use, until their home would have saved more than a context
// switch costs. With whole_array every shape has a context of its own, so nothing is gained by staying.
class XDNA_GEMM_API FamilyChooser {
 public:
  // `selection` is "auto", for the families that the manifest enables, or names with commas between them,
  // which enables those and switches the others off. Throws for an unknown name, or if none is enabled.
  explicit FamilyChooser(const Manifest& manifest, std::string_view selection = "auto");

  // Call it once for each product, in order. Returns an index into the manifest's families.
  std::size_t choose(Shape problem);

  bool enabled(std::size_t family) const { return families_.at(family).enabled; }
  std::size_t first_enabled() const;

 private:
  std::size_t home_of(Index rows) const;
  void add_savings(Shape problem, std::size_t current);

  Toolchain toolchain_;
  std::vector<Family> families_;
  std::optional<std::size_t> current_;
  std::vector<double> savings_;  // what each family would have saved of late, in dispatches; never below 0
};

}  // namespace xdna_gemm
