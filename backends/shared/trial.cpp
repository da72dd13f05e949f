#include "backends/shared/trial.hpp"

#include <algorithm>
#include <vector>

#include "src/runtime/cache_flush.hpp"
#include "support/npu_clock.hpp"

namespace xdna_gemm::shared {
namespace {

MatrixView<float> zeros(Buffer& buffer, Index rows, Index cols, bool by_columns) {
  std::fill_n(buffer.reserve<float>(rows * cols), rows * cols, 0.0F);
  return (by_columns ? col_major<float> : row_major<float>)(buffer.data<float>(), rows, cols);
}

}  // namespace

Trial::Trial(Shape shape, Pass pass) : pass_(pass) {
  product_.a = zeros(a_, shape.m, shape.k, pass == Pass::dw);
  product_.b = zeros(b_, shape.k, shape.n, pass == Pass::forward);
  product_.output.c = zeros(c_, shape.m, shape.n, false);
}

void Trial::warm_up(detail::Engine& engine) const {
  if (engine.settings.backend != Backend::xrt) return;
  engine.multiply(product_);  // it may first have to load an xclbin, while the NPU is idle
  const auto risen = std::chrono::steady_clock::now() + std::chrono::duration<double>(npu_warm_up_seconds);
  while (std::chrono::steady_clock::now() < risen) engine.multiply(product_);
}

SideCounters Trial::time_on(detail::Engine& engine, SideCounters Counters::* side, int runs) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
  const Buffer& weights = pass_ == Pass::dw ? c_ : b_;
  engine.multiply(product_);
  std::vector<SideCounters> taken;
  do {
    flush_from_cache(weights.data<void>(), static_cast<Index>(weights.bytes()));
    const SideCounters before = engine.counters().*side;
    engine.multiply(product_);
    taken.push_back(detail::since(before, engine.counters().*side));
  } while (std::ssize(taken) < runs && std::chrono::steady_clock::now() < deadline);

  SideCounters median;
  for (const auto seconds : {&SideCounters::staging_seconds, &SideCounters::waiting_seconds,
                             &SideCounters::finishing_seconds, &SideCounters::computing_seconds}) {
    std::ranges::sort(taken, {}, seconds);
    median.*seconds = taken[taken.size() / 2].*seconds;
  }
  return median;
}

}  // namespace xdna_gemm::shared
