#include "backends/cpu/partition.hpp"

#include <algorithm>

namespace xdna_gemm::cpu {

Load count_load(Shape shape, const Blocking& blocking) {
  double packed = 0;
  double busiest_macs = 0;  // summed over the spans, since the team waits at the end of each
  for_each_span(shape, blocking, [&](const Box& span) {
    Index most_sums = 0;
    Index packed_lines = span.resident.size();
    for (int thread = 0; thread < blocking.threads; ++thread) {
      const Range share = Teammate{thread, blocking.threads}.share(blocking.units());
      Index sums = 0;
      for (Index index = share.begin; index < share.end; ++index) {
        const Box unit = unit_of(span, blocking, index);
        sums += unit.resident.size() * unit.streamed.size();
        if (unit.resident.size() > 0) packed_lines += unit.streamed.size();
      }
      most_sums = std::max(most_sums, sums);
    }
    busiest_macs += static_cast<double>(most_sums) * static_cast<double>(span.depth.size());
    packed += static_cast<double>(packed_lines * span.depth.size());
  });
  return {.busy_share = shape.flops() / 2 / (busiest_macs * blocking.threads),
          .times_packed = packed / static_cast<double>(shape.k * (shape.m + shape.n))};
}

}  // namespace xdna_gemm::cpu
