// Which products validate runs, and on what inputs.

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/progress.hpp"
#include "gemm/npy_operands.hpp"
#include "gemm/target.hpp"
#include "gemm/validate.hpp"
#include "gemm/validate_weights.hpp"
#include "gemm/work.hpp"
#include "xdna_gemm/plan.hpp"

namespace xdna_gemm::cli {
namespace {

// Checks one size, with the operands transposed as its first role has them.
class SizeCheck {
 public:
  SizeCheck(SizeResult& result, const Comparison& comparison, std::uint64_t seed)
      : result_(result),
        comparison_(comparison),
        shape_(result.gemm.shape),
        pass_(result.gemm.roles.empty() ? Pass::forward : result.gemm.roles.front().pass),
        random_(seed),
        c_(shape_.m, shape_.n) {}

  void check_real_values(const std::optional<ModelWeights>& weights) {
    const auto uniform = [&] { return static_cast<float>(static_cast<std::int64_t>(random_())) * 0x1p-63F; };
    const StoredOperand a = make_a(uniform);
    for (const ProductRole& role : result_.gemm.roles) {
      for (const StoredWeight& weight :
           weights ? weights->used_by(shape_, role) : std::vector<StoredWeight>()) {
        measure(a.view(), weight.read(role.pass).view(), weight.name());
        ++result_.weight_products;
      }
    }
    if (result_.weight_products == 0) measure(a.view(), make_b(uniform).view(), "random");
  }

  void check_given(ConstView a, ConstView b, const std::string& b_name) { measure(a, b, b_name); }

  void check_small_integers() {
    const int limit = small_integer_limit(shape_.k);
    const auto integer = [&] {
      return static_cast<float>(static_cast<int>((random_() >> 32) * (2 * limit + 1) >> 32) - limit);
    };
    const StoredOperand a = make_a(integer);
    const StoredOperand b = make_b(integer);
    run_subject(a.view(), b.view());
    result_.inexact_rows = count_inexact_rows(a.view(), b.view(), c_, random_);
    diagnose_miss(a.view(), b.view());
  }

 private:
  template <class Draw>
  static StoredOperand make(Index rows, Index cols, bool transposed, Draw draw) {
    StoredOperand operand{transposed ? Matrix<float>(cols, rows) : Matrix<float>(rows, cols), transposed};
    std::ranges::generate(operand.stored.values(), draw);
    return operand;
  }

  StoredOperand make_a(auto draw) const { return make(shape_.m, shape_.k, pass_ == Pass::dw, draw); }
  StoredOperand make_b(auto draw) const { return make(shape_.k, shape_.n, pass_ == Pass::forward, draw); }

  // C starts as NaN, so that an element that is never written cannot pass. Returns the time in seconds.
  double run_subject(ConstView a, ConstView b) {
    std::ranges::fill(c_.values(), std::numeric_limits<float>::quiet_NaN());
    return seconds_taken([&] { comparison_.subject(a, b, c_); });
  }

  void measure(ConstView a, ConstView b, const std::string& input) {
    const bool first = result_.worst_input.empty();
    for (double warmed = 0; first && warmed < comparison_.warm_up_seconds; ++result_.warm_up_runs)
      warmed += run_subject(a, b);
    const double seconds = run_subject(a, b);
    if (first) {
      result_.seconds = seconds;
      for (int run = 1; run < timed_runs; ++run)
        result_.seconds = std::min(result_.seconds, run_subject(a, b));
    }

    const auto& arithmetic = comparison_.arithmetic;
    const ErrorBound bound = arithmetic ? error_bound(*arithmetic, shape_.k) : summation_bound(shape_.k);
    const SampledError error = sample_error(a, b, c_, comparison_.design, bound, random_);
    if (first || error.share_of_bound > result_.error.share_of_bound) {
      result_.error = error;
      result_.worst_input = input;
    }

    Matrix<float> baseline(shape_.m, shape_.n);
    comparison_.baseline(a, b, baseline);
    result_.divergence = std::max(result_.divergence, divergence(c_, baseline));
    result_.differing_elements = std::max(result_.differing_elements, count_differing(c_, baseline));
    diagnose_miss(a, b);
  }

  // A result may miss by its bits alone, and then a later product that is really wrong says more.
  void diagnose_miss(ConstView a, ConstView b) {
    const bool is_explained = result_.diagnosis && !result_.diagnosis->passed();
    if (is_explained || result_.misses().empty() || comparison_.design.format == Format::f32) return;
    Verdict verdict = check_product(a, b, c_, comparison_.design);
    if (!result_.diagnosis || !verdict.passed()) result_.diagnosis = std::move(verdict);
  }

  SizeResult& result_;
  const Comparison& comparison_;
  Shape shape_;
  Pass pass_;
  Random random_;
  Matrix<float> c_;
};

// The sizes, and the values that the user has for them.
struct Inputs {
  std::vector<Product> sizes;
  std::optional<ModelWeights> weights;
  std::optional<NpyOperands> given;

  explicit Inputs(const ValidateCommand& command) {
    const ModelFlags& flags = command.model;
    const std::string& bundle = command.context.manifest;
    const bool names_sizes = !command.targets.empty() || flags.name || flags.resizes() || flags.tokens;
    const Target target =
        find_target(command.targets, flags, command.weights_path ? ModelFiles::config : ModelFiles::weights);
    if (!command.input_paths.empty()) {
      refuse_model_flags(flags, "--inputs");
      sizes = {{given.emplace(command.input_paths[0], command.input_paths[1], command.integers).shape()}};
    } else if (command.weights_path || (target.kind == Target::Kind::config && holds_weights(target.name))) {
      sizes = training_step(weights.emplace(command.weights_path.value_or(target.name)).model(), flags,
                            command.context.design.design())
                  .products;
    } else if (!names_sizes && !bundle.empty()) {
      refuse_model_flags(flags, "the problems of --manifest");
      sizes = products_of(read_manifest(bundle));
    } else if (target.kind == Target::Kind::manifest) {
      sizes = products_of(read_manifest(target.name));
    } else {
      sizes = training_step(target, flags, command.context.design).products;
    }
  }
};

std::optional<PlanSummary> summarise_plan(const Shape& shape, const Design& design) {
  if (design.format == Format::f32) return std::nullopt;
  const Plan plan = make_plan(shape, design);
  return PlanSummary{plan.padded, padding_waste(plan), std::ssize(plan.launches)};
}

}  // namespace

std::vector<std::string> SizeResult::misses() const {
  std::vector<std::string> found;
  if (error.share_of_bound > 1) {
    found.push_back(fmt::format("with B = {}, the error at row {}, column {} is {:.3g} times the bound",
                                worst_input, error.row, error.col, error.share_of_bound));
  }
  if (!std::isfinite(divergence)) found.emplace_back("a result is not finite");
  if (must_equal_baseline && differing_elements > 0) {
    found.push_back(fmt::format("{} elements differ from the baseline, which has the same arithmetic",
                                differing_elements));
  }
  if (inexact_rows > 0) {
    found.push_back(fmt::format("with small integers, {} of {} rows are wrong", inexact_rows, gemm.shape.m));
  }
  return found;
}

bool all_passed(const std::vector<SizeResult>& results) {
  return std::ranges::all_of(results, [](const SizeResult& result) { return result.misses().empty(); });
}

std::vector<SizeResult> validate(const ValidateCommand& command, const Comparison& comparison) {
  const Inputs inputs(command);

  // A size that cannot run is refused before any other has taken time.
  std::vector<SizeResult> results;
  for (const Product& gemm : inputs.sizes) {
    check_memory(gemm.shape, 2);
    results.push_back({.gemm = gemm,
                       .plan = summarise_plan(gemm.shape, comparison.design),
                       .must_equal_baseline = comparison.same_bits});
  }

  Progress progress("starting");
  for (std::size_t i = 0; i < results.size(); ++i) {
    progress.set(
        fmt::format("checking {}, size {} of {}", to_string(results[i].gemm.shape), i + 1, results.size()));
    SizeCheck check(results[i], comparison, command.seed);
    if (const auto& given = inputs.given) {
      check.check_given(given->a, given->b, command.input_paths[1]);
    } else {
      check.check_real_values(inputs.weights);
    }
    check.check_small_integers();
  }
  return results;
}

}  // namespace xdna_gemm::cli
