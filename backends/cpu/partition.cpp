#include "backends/cpu/partition.hpp"

#include <algorithm>
#include <numeric>

namespace xdna_gemm::cpu {

Load count_load(Shape shape, const Blocking& blocking, std::vector<double> speeds) {
  speeds.resize(blocking.threads, 1);
  const auto cost_of = [](const Box& box) {
    return box.empty() ? 0
                       : static_cast<double>((box.resident.size() + pack_cost_macs) * box.streamed.size() *
                                             box.depth.size());
  };
  double least_cost = 0;
  double packed = 0;
  double duration = 0;  // summed over the spans, since the team waits at the end of each
  for_each_span(shape, blocking, [&](const Box& span) {
    std::vector<double> free_at(blocking.threads);
    std::vector<int> taken(blocking.threads);
    Index packed_lines = span.resident.size();
    for (int offset = 0; offset < blocking.threads;) {
      const auto thread = static_cast<int>(std::ranges::min_element(free_at) - free_at.begin());
      for (offset = 0; offset < blocking.threads; ++offset) {
        const int owner = (thread + offset) % blocking.threads;
        const Run run(span, blocking, owner);
        if (taken[owner] == run.size()) continue;
        const Box task = run[taken[owner]++];
        free_at[thread] += cost_of(task) / speeds[thread];
        if (!task.empty()) packed_lines += task.streamed.size();
        break;
      }
    }
    duration += std::ranges::max(free_at);
    least_cost += cost_of(span);
    packed += static_cast<double>(packed_lines * span.depth.size());
  });
  return {.busy_share = least_cost / (duration * std::accumulate(speeds.begin(), speeds.end(), 0.0)),
          .times_packed = packed / static_cast<double>(shape.k * (shape.m + shape.n))};
}

}  // namespace xdna_gemm::cpu
