// A whole run, with no program around it.
#include "run/run.hpp"

#include "tests/finetune/workshop.hpp"
#include "tests/support/errors.hpp"

namespace finetune {
namespace {

TEST_CASE_FIXTURE(Workshop,
                  "a run that is resumed reports the steps that it took, and an unbroken run's losses") {
  const auto run = [&](const char* out, Index steps) {
    return run_training({.model = folder / "model",
                         .data = {.path = folder / "data.txt", .context = 8},
                         .out = folder / out,
                         .steps = steps,
                         .resume = true});
  };
  const TrainReport whole = run("whole", 3);
  run("parts", 2);
  const TrainReport rest = run("parts", 3);
  CHECK((rest.finished && rest.steps_done == 3 && rest.steps_run == 1));
  CHECK(rest.last_loss == whole.last_loss);
  CHECK(rest.validation_loss.after == whole.validation_loss.after);
  CHECK(whole.validation_loss.after < whole.validation_loss.before);
  CHECK_ERROR(run("parts", 2), "past --steps 2");
}

}  // namespace
}  // namespace finetune
