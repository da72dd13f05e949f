// The page that `plan --html` writes: one file, with no script and nothing to fetch.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::cli {

std::string html_escaped(std::string_view text);

// `title` is plain text.
std::string whole_page(std::string_view title, std::string_view body);

struct PageEntry {
  const Plan* plan = nullptr;
  std::string roles;  // plain text
  Index calls = 1;
};

// The entries share `design`. The size depends on their number, and not on how large their plans are.
std::string plan_page(std::string_view title, const Design& design, std::span<const PageEntry> entries);

}  // namespace xdna_gemm::cli
