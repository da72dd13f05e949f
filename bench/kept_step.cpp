#include "bench/kept_step.hpp"

#include "bench/race.hpp"
#include "src/runtime/team.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::bench {

KeptStep::KeptStep(std::shared_ptr<detail::Engine> engine, std::span<const Call> calls)
    : context_(detail::Engine::as_context(std::move(engine))), calls_(calls) {
  constexpr Index band_rows = 64;
  for (const Call& call : calls) {
    if (call.b.col_stride == 1) continue;  // only a forward call has its weights transposed
    const MatrixView<const float> weights = call.b.transposed();
    kept_.push_back(context_.keep(weights));
    for (Index row = 0; row < weights.rows; row += band_rows)
      bands_.push_back(weights.block(row, 0, std::min(band_rows, weights.rows - row), weights.cols));
  }
}

double KeptStep::seconds() const {
  return refresh_seconds() + seconds_of([&] {
           std::vector<Pending> gradients;
           for (const Call& call : calls_) {
             if (call.accumulates) {
               gradients.push_back(context_.submit(call.a, call.b, call.c, {.bias = call.bias}));
             } else {
               context_.gemm(call.a, call.b, call.c, {.bias = call.bias});
             }
           }
           for (Pending& gradient : gradients) gradient.wait();
         });
}

double KeptStep::refresh_seconds() const {
  if (context_.cached_bytes() == 0) return 0;
  std::atomic<double> mean = 0;
  run_team(context_.threads(), [&](Teammate self) {
    const Range share = self.share(std::ssize(bands_));
    for (const MatrixView<const float>& band : std::span(bands_).subspan(share.begin, share.size())) {
      for (Index i = 0; i < band.rows * band.cols; i += cache_line_bytes / Index{sizeof(float)})
        benchmark::DoNotOptimize(float{band.data[i]});
      mean += seconds_of([&] { context_.refresh(band); }) / self.team_size;
    }
  });
  return mean;
}

}  // namespace xdna_gemm::bench
