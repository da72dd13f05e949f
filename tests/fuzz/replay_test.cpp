#include <doctest/doctest.h>

#include "tests/fuzz/json_edit.hpp"
#include "tests/fuzz/target.hpp"

namespace xdna_gemm::fuzz {
namespace {

TEST_CASE("each target accepts its seeds and keeps its properties when they are damaged") {
  for (const Target* target : targets) {
    INFO(std::string(target->name));
    const std::vector<std::string> seeds = target->seeds();
    CHECK(!seeds.empty());
    CHECK(!target->run("?\xff"));
    for (const std::string& seed : seeds) {
      CHECK(target->run(seed));
      CHECK_NOTHROW(target->run(seed.substr(0, seed.size() / 2)));
      CHECK_NOTHROW(target->run(edit_json(seed, seed.size())));
    }
  }
}

}  // namespace
}  // namespace xdna_gemm::fuzz
