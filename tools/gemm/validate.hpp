// Validation runs a subject and a baseline on the same inputs. Both are plain functions, so either can be any
// backend in any format, or a faulty one in a test.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gemm/commands.hpp"
#include "gemm/products.hpp"
#include "gemm/validate_checks.hpp"
#include "xdna_gemm/verify.hpp"

namespace xdna_gemm::cli {

using Multiply = std::function<void(ConstView a, ConstView b, MatrixView<float> c)>;

struct Comparison {
  Multiply subject;
  Design design;  // the subject's
  Multiply baseline;
  std::optional<Arithmetic> arithmetic;  // the subject's, if it gives an NPU's bits
  bool same_bits = false;                // the baseline promises the same
  double warm_up_seconds = 0;            // before each size is timed
};

struct PlanSummary {
  Shape padded;
  double padding_waste = 0;
  Index launches = 0;
};

// The figures are the worst over the size's inputs.
struct SizeResult {
  Product gemm;
  std::optional<PlanSummary> plan;  // none in f32, which no NPU runs
  Index weight_products = 0;        // how many had a checkpoint's matrix as B
  Index warm_up_runs = 0;
  double seconds = 0;  // the best of `timed_runs`
  double divergence = 0;
  Index differing_elements = 0;  // from the baseline
  bool must_equal_baseline = false;
  SampledError error;
  std::string worst_input;  // the B that gave `error`: a tensor's name, or "random"
  Index inexact_rows = 0;
  std::optional<Verdict> diagnosis;  // of the first product that missed

  // What went wrong, in words; none if the size passed.
  std::vector<std::string> misses() const;
};

// None on the cpu backend, which sums in its own order.
std::optional<Arithmetic> arithmetic_of(const Context& context);

inline constexpr int timed_runs = 3;

std::vector<SizeResult> validate(const ValidateCommand& command, const Comparison& comparison);

bool all_passed(const std::vector<SizeResult>& results);
std::string text_report(const std::vector<SizeResult>& results, const Context& subject,
                        const Context& baseline);
std::string json_report(const std::vector<SizeResult>& results, const Context& subject,
                        const Context& baseline);

}  // namespace xdna_gemm::cli
