#include "src/front/operands.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "src/cache/operand_cache.hpp"
#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

// More than any address space, and far from overflowing when turned into bytes.
constexpr Index max_span_elements = Index{1} << 56;

bool too_far(Index count, Index stride) {
  const Index limit = max_span_elements / std::max<Index>(count, 1);
  return stride > limit || stride < -limit;
}

// The bytes that a non-empty view touches, with its dimensions ordered by stride and made to run upwards.
struct Footprint {
  struct Dimension {
    Index count;
    Index stride_bytes;  // 0 where the count is 1
    Index span_bytes() const { return (count - 1) * stride_bytes; }
  };

  explicit Footprint(InputView view)
      : begin(static_cast<Index>(reinterpret_cast<std::uintptr_t>(view.data()))),
        element_bytes(view.element_bytes()),
        inner(upwards(view.cols(), view.col_stride())),
        outer(upwards(view.rows(), view.row_stride())) {
    if (inner.stride_bytes > outer.stride_bytes) std::swap(inner, outer);
  }

  Dimension upwards(Index count, Index stride) {
    const Dimension dimension{count, count == 1 ? 0 : std::abs(stride) * element_bytes};
    if (stride < 0) begin -= dimension.span_bytes();
    return dimension;
  }

  Index end() const { return begin + inner.span_bytes() + outer.span_bytes() + element_bytes; }

  // The length of the stretch that it touches in each period of `period` bytes.
  Index width_modulo(Index period) const {
    const auto spread = [&](Dimension d) { return d.stride_bytes % period == 0 ? 0 : d.span_bytes(); };
    return spread(inner) + spread(outer) + element_bytes;
  }

  Index begin;
  Index element_bytes;
  Dimension inner;
  Dimension outer;
};

bool footprints_meet(const Footprint& a, const Footprint& b) {
  if (a.end() <= b.begin || b.end() <= a.begin) return false;
  // Interleaved views are apart if they keep to different stretches of some common period.
  const auto apart_modulo = [&](Index period) {
    if (period == 0) return false;
    const Index gap = ((b.begin - a.begin) % period + period) % period;
    return a.width_modulo(period) <= gap && gap + b.width_modulo(period) <= period;
  };
  const Index row_period = std::gcd(a.outer.stride_bytes, b.outer.stride_bytes);
  const Index element_period = std::gcd(row_period, std::gcd(a.inner.stride_bytes, b.inner.stride_bytes));
  return !apart_modulo(row_period) && !apart_modulo(element_period) && !apart_modulo(a.outer.stride_bytes) &&
         !apart_modulo(b.outer.stride_bytes);
}

}  // namespace

void mark_written(const Output& output) {
  detail::OperandCache::mark_stale(output.c);
  if (!output.reads_pre_activation()) detail::OperandCache::mark_stale(output.epilogue.pre_activation);
}

Range addresses_of(InputView view) {
  if (view.empty()) return {};
  const Footprint footprint(view);
  return {footprint.begin, footprint.end()};
}

bool may_overlap(InputView one, InputView other) {
  return !one.empty() && !other.empty() && footprints_meet(Footprint(one), Footprint(other));
}

void check_input(std::string_view name, InputView view) {
  if (checked_element_count(view.rows(), view.cols()) == 0) return;
  if (view.data() == nullptr) {
    fail(ErrorCode::invalid_argument, "{} is {}x{} but its data pointer is null", name, view.rows(),
         view.cols());
  }
  if (too_far(view.rows(), view.row_stride()) || too_far(view.cols(), view.col_stride())) {
    fail(ErrorCode::invalid_argument, "{}'s strides {} and {} reach beyond any memory: they count elements",
         name, view.row_stride(), view.col_stride());
  }
}

void check_stride(std::string_view name, Index count, Index stride) {
  if (too_far(count, stride))
    fail(ErrorCode::invalid_argument, "{}'s stride {} reaches beyond any memory: it counts elements", name,
         stride);
}

void check_output(std::string_view name, InputView view) {
  check_input(name, view);
  if (view.empty()) return;
  // Rows meet when some number of row steps equals some number of column steps.
  const Index row_step = view.rows() == 1 ? 1 : std::abs(view.row_stride());
  const Index col_step = view.cols() == 1 ? 1 : std::abs(view.col_stride());
  const Index common = std::gcd(row_step, col_step);
  if (row_step == 0 || col_step == 0 ||
      (col_step / common < view.rows() && row_step / common < view.cols())) {
    fail(ErrorCode::invalid_argument,
         "{} is {}x{} with strides {} and {}, so it overlaps itself: give each element its own address", name,
         view.rows(), view.cols(), view.row_stride(), view.col_stride());
  }
}

void check_outputs(const Output& output) {
  const InputView c = output.c;
  const MatrixView<float> kept = output.epilogue.pre_activation;
  check_output("C", c);
  if (const Activation asked = output.epilogue.activation;
      asked < Activation::none || asked > Activation::silu_backward) {
    fail(ErrorCode::invalid_argument, "the activation is {}: use one of the named ones, from 0 to {}",
         static_cast<int>(asked), static_cast<int>(Activation::silu_backward));
  }
  const bool reads_kept = output.reads_pre_activation() && !c.empty();
  if (output.keeps_pre_activation() || !kept.empty() || reads_kept) {
    if (kept.rows != c.rows() || kept.cols != c.cols()) {
      fail(ErrorCode::invalid_argument, "pre_activation is {}x{} but must be the size of C, {}x{}", kept.rows,
           kept.cols, c.rows(), c.cols());
    }
    check_output("pre_activation", kept);
    check_apart("C", c, "pre_activation", kept);
  }
  const InputView bias = output.bias();
  if (!bias.empty() && bias.cols() != c.cols()) {
    fail(ErrorCode::invalid_argument, "the bias has {} values but needs one for each of C's {} columns",
         bias.cols(), c.cols());
  }
  check_apart(output, "the bias", bias);
}

void check_apart(std::string_view output_name, InputView output, std::string_view other_name,
                 InputView other) {
  if (may_overlap(output, other)) {
    fail(ErrorCode::invalid_argument, "{} overlaps {} in memory: write the result to a separate buffer",
         output_name, other_name);
  }
}

void check_apart(const Output& output, std::string_view input_name, InputView input) {
  check_apart("C", output.c, input_name, input);
  check_apart("pre_activation", output.epilogue.pre_activation, input_name, input);
}

}  // namespace xdna_gemm
