#include "bench/race.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <sstream>

namespace xdna_gemm::bench {

double seconds_of(const Task& task) {
  const auto start = std::chrono::steady_clock::now();
  task();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

Contender library(const ContextOptions& options) {
  return [context = Context(options)](const Call& call) -> Task {
    return [=] {
      context.gemm(call.a, call.b, call.c, {.beta = call.accumulates ? 1.0F : 0.0F, .bias = call.bias});
    };
  };
}

Contender library_with_packed_weights(const ContextOptions& options) {
  return [context = Context(options),
          packed = std::make_shared<std::map<const float*, PackedMatrix>>()](const Call& call) -> Task {
    PackedMatrix& b = (*packed)[call.b.data];
    if (b.rows() == 0) b = context.pack(call.b);
    return [=, &b] { context.gemm(call.a, b, call.c, {.bias = call.bias}); };
  };
}

double Times::total() const {
  double seconds = 0;
  for (const auto& [kind, best] : by_kind) seconds += best;
  return seconds;
}

std::vector<Times> race(benchmark::State& state, std::span<const Call> calls,
                        const std::vector<Contender>& contenders) {
  std::vector<std::vector<Task>> tasks;
  for (const Contender& contender : contenders) {
    std::vector<Task>& own = tasks.emplace_back();
    for (const Call& call : calls) own.push_back(contender(call));
  }
  std::vector<Times> best(contenders.size());
  while (state.KeepRunning()) {
    for (std::size_t who = 0; who < contenders.size(); ++who) {
      Times round;
      for (std::size_t i = 0; i < calls.size(); ++i)
        round.by_kind[calls[i].kind] += seconds_of(tasks[who][i]);
      best[who].rounds.push_back(round.total());
      for (const auto& [kind, seconds] : round.by_kind) {
        double& least = best[who].by_kind.try_emplace(kind, seconds).first->second;
        least = std::min(least, seconds);
      }
    }
  }
  return best;
}

bool add_benchmark(const std::string& name, int rounds, void (*body)(benchmark::State& state, int threads)) {
  const char* const listed = std::getenv("XDNA_GEMM_BENCH_THREADS");
  std::istringstream counts(listed != nullptr ? listed : "1,2");
  for (int threads = 0; counts >> threads; counts.ignore()) {
    const auto run = [name, body, threads](benchmark::State& state) {
      omp_set_num_threads(threads);  // for the peers
      try {
        body(state, threads);
      } catch (const std::exception& error) {  // such as a peer or a target that this machine lacks
        fmt::print(stderr, "\n{} cannot run: {}\n", name, error.what());
        state.SkipWithError(error.what());
      }
    };
    benchmark::RegisterBenchmark(fmt::format("{}/threads:{}", name, threads), run)->Iterations(rounds);
  }
  return true;
}

}  // namespace xdna_gemm::bench
