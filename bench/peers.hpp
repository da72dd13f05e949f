// A race against oneDNN and, if it is there, MKL.
#pragma once

#include <fmt/format.h>

#include <limits>

#include "bench/blas.hpp"
#include "bench/onednn.hpp"

namespace xdna_gemm::bench {

struct PeerRace {
  // The cpu backend comes first, and then `others`.
  PeerRace(benchmark::State& state, std::span<const Call> calls, int threads,
           std::vector<Contender> others = {}) {
    others.insert(others.begin(), library({.threads = threads}));
    std::vector<std::string> names{"oneDNN"};
    others.push_back(onednn(OneDnnInputs::converted));
    if (const auto found = mkl(threads)) {
      names.emplace_back("MKL");
      others.push_back(*found);
    }
    times = race(state, calls, others);
    for (std::size_t i = 0; i < names.size(); ++i) peers[names[i]] = times[times.size() - names.size() + i];
  }

  // Fills a row with each peer's time over ours, and returns the least of those.
  double compare(benchmark::State& state, const std::string& row,
                 const std::function<double(const Times&)>& time) const {
    double least = std::numeric_limits<double>::infinity();
    for (const auto& [name, peer] : peers)
      least = std::min<double>(
          least, state.counters[fmt::format("{}: x {}", row, name)] = time(peer) / time(times[0]));
    return state.counters[row + ": x the faster"] = least;
  }

  double compare(benchmark::State& state, const std::string& kind) const {
    return compare(state, kind, [&](const Times& of) { return of.by_kind.at(kind); });
  }

  std::vector<Times> times;
  std::map<std::string, Times> peers;
};

}  // namespace xdna_gemm::bench
