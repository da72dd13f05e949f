#include "train/loss_curve.hpp"

#include "tests/finetune/workshop.hpp"

namespace finetune {
namespace {

TEST_CASE("a loss curve copes with one step and with no change") {
  for (const std::size_t steps : {1U, 30U}) {
    for (const float loss : {0.0F, 3.5F, 1e30F}) {
      const std::string svg = loss_curve_svg(std::vector<StepRecord>(steps, {loss}));
      CHECK(holds(svg, "690.0,197.0 \""));  // at the right edge, half way up
      CHECK_FALSE(holds(svg, "nan"));
    }
  }
  CHECK(holds(loss_curve_svg({}), "No steps"));
}

TEST_CASE("a long run's curve is small and keeps a spike") {
  std::vector<StepRecord> history(1000000, {2});
  history[500001].loss = 12;
  const std::string svg = loss_curve_svg(history);
  CHECK(svg.size() < 20000);
  CHECK(holds(svg, "380.8,57.9 "));  // 12 on an axis from 1.5 at pixel 350 to 12.5 at pixel 44
}

TEST_CASE("losses at both ends of f32 can be drawn") {
  CHECK(!holds(loss_curve_svg(std::vector<StepRecord>{{3e38F}, {-3e38F}}), "nan"));
}

TEST_CASE_FIXTURE(Workshop, "the curve of a resumed run is that of an unbroken one") {
  succeed(train + "--validate-every 3 --steps 3 --resume --out out");
  succeed(train + "--validate-every 3 --steps 6 --resume --out out");
  succeed(train + "--validate-every 3 --steps 6 --out whole");
  CHECK(holds(read("out/loss.svg"), "at step 6"));
  CHECK(read("out/loss.svg") == read("whole/loss.svg"));
}

}  // namespace
}  // namespace finetune
