#include "bench/kept_step.hpp"

#include "bench/race.hpp"
#include "src/runtime/team.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::bench {

KeptStep::KeptStep(std::shared_ptr<detail::Engine> engine, std::span<const Call> calls)
    : engine_(std::move(engine)), calls_(calls) {
  constexpr Index band_rows = 64;
  for (const Call& call : calls) {
    if (call.b.col_stride == 1) continue;  // only a forward call has its weights transposed
    const MatrixView<const float> weights = call.b.transposed();
    kept_.push_back(engine_->keep(weights));
    for (Index row = 0; kept_.back() && row < weights.rows; row += band_rows)
      bands_.push_back(weights.block(row, 0, std::min(band_rows, weights.rows - row), weights.cols));
  }
}

double KeptStep::seconds() const {
  return refresh_seconds() + seconds_of([&] {
           std::vector<std::shared_ptr<detail::InFlight>> gradients;
           for (const Call& call : calls_) {
             const detail::Product product{call.a, call.b, nullptr, {call.c, {.bias = call.bias}}};
             engine_->clear_way_for(product);
             if (!call.accumulates) {
               engine_->multiply(product);
             } else if (auto in_flight = engine_->submit(product)) {
               gradients.push_back(std::move(in_flight));
             }
           }
           for (const auto& gradient : gradients) engine_->wait(*gradient);
         });
}

double KeptStep::refresh_seconds() const {
  std::atomic<double> mean = 0;
  run_team(engine_->settings.threads, [&](Teammate self) {
    const Range share = self.share(std::ssize(bands_));
    for (const MatrixView<const float>& band : std::span(bands_).subspan(share.begin, share.size())) {
      for (Index i = 0; i < band.rows * band.cols; i += cache_line_bytes / Index{sizeof(float)})
        benchmark::DoNotOptimize(float{band.data[i]});
      mean += seconds_of([&] { engine_->refresh(band); }) / self.team_size;
    }
  });
  return mean;
}

}  // namespace xdna_gemm::bench
