// A GPT-2 step's GEMMs on the cpu backend, against its peers and the machine's limit.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "bench/limit.hpp"
#include "bench/peers.hpp"

namespace xdna_gemm::bench {
namespace {

void step(benchmark::State& state, int threads) {
  Operands operands;
  const std::vector<Call> calls = training_step(operands);
  std::vector others{arithmetic_limit(threads)};
  if (onednn_has_bf16()) others.push_back(onednn(OneDnnInputs::given));
  const PeerRace result(state, calls, threads, others);
  const Times& ours = result.times[0];
  const Times& limit = result.times[1];

  state.counters["all: ms"] = ours.total() * 1e3;
  state.counters["all: GFLOP/s"] = total_flops(calls) / ours.total() / 1e9;
  state.counters["all: % of the limit"] = 100 * limit.total() / ours.total();
  result.compare(state, "all", &Times::total);
  if (onednn_has_bf16()) state.counters["all: x oneDNN given bf16"] = result.times[2].total() / ours.total();
  for (const auto& [kind, seconds] : ours.by_kind) {
    state.counters[kind + ": % of the limit"] = 100 * limit.by_kind.at(kind) / seconds;
    result.compare(state, kind);
  }
}

class BusyProcess {
 public:
  BusyProcess() {
    if (id_ < 0) throw std::runtime_error("cannot start the busy process");
    if (id_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (Index turns = 0;; ++turns) benchmark::DoNotOptimize(turns);
  }
  ~BusyProcess() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }
  BusyProcess(const BusyProcess&) = delete;
  BusyProcess& operator=(const BusyProcess&) = delete;

 private:
  pid_t id_ = fork();
};

// A best round would be the one that was disturbed least, so this takes the median.
void step_beside_a_busy_process(benchmark::State& state, int threads) {
  const BusyProcess busy;
  Operands operands;
  const PeerRace result(state, training_step(operands), threads);
  state.counters["all: ms"] = median(result.times[0].rounds) * 1e3;
  result.compare(state, "all", [](const Times& times) { return median(times.rounds); });
}

const bool step_added =
    add_benchmark("step", 7, step) && add_benchmark("busy", 5, step_beside_a_busy_process);

}  // namespace
}  // namespace xdna_gemm::bench
