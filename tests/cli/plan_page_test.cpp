#include "gemm/plan_page.hpp"

#include "tests/cli/program.hpp"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/tune.hpp"

namespace xdna_gemm::test {
namespace {

TEST_CASE_FIXTURE(Program, "a page shows the plan and stays small") {
  const auto page = [&](const std::string& arguments) {
    output("plan --html page.html " + arguments);
    return read_file(folder / "page.html", 150000);
  };
  const std::string logits = page("250x768x50304");
  for (const char* part :
       {"M = 250, padded to 256", "6 of 256x768x7296", "1 of 256x768x6528", "44 of 64 KiB",
        "Shim 1<td><b class=C>C+32</b><b class=A>A+49152</b><b class=B>B+24576</b><b>wait"}) {
    CHECK_MESSAGE(holds(logits, part), part);
  }
  CHECK_FALSE(holds(logits, "http"));
  CHECK(holds(page("gpt2-xl --tokens 8192 --device npu2 --columns 8"), "dW logits"));
  CHECK(holds(page("100000x100000x100000"), "Launches: "));
  CHECK(holds(page("0x8x8"), "nothing is launched"));
  check_refused("plan 8x8x8 --html absent/page.html", "absent");
}

TEST_CASE("text on a page stays text") {
  const Plan plan = make_plan({8, 8, 8});
  const std::vector<cli::PageEntry> entries(2, {&plan, "<script>"});
  const std::string page = cli::plan_page("<script>&", plan.design, entries);
  CHECK_FALSE(holds(page, "<script"));
  CHECK(holds(page, "&#60;script&#62;&#38;"));
}

TEST_CASE_FIXTURE(Program, "both commands tune to the same design and keep what was given") {
  const std::vector<ProblemRequest> requests{{{512, 512, 512}}};
  const Design best =
      tune_designs(requests, {.start = {{.columns = 2}}, .keep = {.columns = true}}).best.front().design;
  CHECK(best.columns == 2);
  const std::string arguments = " 512x512x512 --tune --columns 2";
  CHECK(holds(output("plan --html page.html" + arguments), "    1  " + to_string(best.tile)));
  CHECK(holds(read_file(folder / "page.html", 150000), to_string(best)));
  CHECK(holds(output("plan --json" + arguments), "\"best\":[\n{\"design\":"));
  CHECK(output("manifest" + arguments) == to_json(make_manifest(requests, {best})));
  check_refused("plan 0x8x8 --tune", "nothing to tune");
  check_refused("plan 8x8x8 --tune --format f32", "only on the CPU");
}

}  // namespace
}  // namespace xdna_gemm::test
