// Leading a team in a forked child. GCC's OpenMP there would wait for the threads that the forking thread led
// in the parent, whoever started them. A new thread has led none, so it leads in that thread's place.
#pragma once

#include <functional>

namespace xdna_gemm {

// Whether the calling thread came through fork().
bool needs_deputy();

// For that thread alone. Returns false, with `work` not done, if no thread can be started.
bool run_on_deputy(const std::function<void()>& work);

}  // namespace xdna_gemm
