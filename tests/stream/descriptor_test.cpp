#include <doctest/doctest.h>

#include "xdna_gemm/lint.hpp"
#include "xdna_gemm/placement.hpp"
#include "xdna_gemm/schedule.hpp"
#include "xdna_gemm/stream.hpp"

namespace xdna_gemm::test {

TEST_CASE("a schedule lists the descriptors that its stream uses") {
  for (const int columns : {1, 2, 4, 8}) {
    const Design design{.device = npu2, .columns = columns};
    const Shape launch{7 * design.block().m, 128, 256};
    std::vector<int> planned;
    for (const ScheduleEvent& event : make_schedule(launch, design)) {
      if (const auto* transfer = std::get_if<Transfer>(&event)) planned.push_back(transfer->descriptor);
    }
    std::vector<int> encoded;
    const StreamReport report =
        lint_stream(decode_stream(encode_stream(launch, design, default_placement(design))));
    encoded.reserve(report.transfers.size());
    for (const auto& transfer : report.transfers) encoded.push_back(transfer.task.descriptor);
    CHECK(planned == encoded);
  }
}

}  // namespace xdna_gemm::test
