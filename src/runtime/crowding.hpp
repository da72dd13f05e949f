// Noticing that more threads want the cores than there are. OpenMP's threads would then spin in each other's
// way.
#pragma once

#include <chrono>

namespace xdna_gemm {

// For a thread that is about to lead a team. Each leader has OpenMP threads of its own, so a change of leader
// counts as a crowd too.
bool cores_are_crowded();

// For each thread of an OpenMP team. Now and then it asks the kernel how long this one has queued for a core.
void watch_for_crowding();

// From now on, for at least this long.
void assume_crowding(std::chrono::nanoseconds length);

}  // namespace xdna_gemm
