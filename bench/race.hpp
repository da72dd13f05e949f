// Timing by interleaved rounds. A machine's speed drifts, so only ratios within one race are worth reporting.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "bench/calls.hpp"
#include "xdna_gemm/context.hpp"

namespace xdna_gemm::bench {

using Task = std::function<void()>;

double seconds_of(const Task& task);
double median(std::vector<double> values);

// Does all the set-up for a call, outside the timing, and returns what is to be timed.
using Contender = std::function<Task(const Call&)>;

Contender library(const ContextOptions& options);

// Packs each B beforehand.
Contender library_with_packed_weights(const ContextOptions& options);

// For each kind of call, the seconds that its calls took together in their best round.
struct Times {
  std::map<std::string, double> by_kind;
  double total() const;
  std::vector<double> rounds;  // of all the calls
};

// In each of the state's iterations, every contender in turn makes all the calls.
std::vector<Times> race(benchmark::State& state, std::span<const Call> calls,
                        const std::vector<Contender>& contenders);

// Runs `body` with `rounds` iterations, on 1 and on 2 threads, or as XDNA_GEMM_BENCH_THREADS lists ("1,8").
bool add_benchmark(const std::string& name, int rounds, void (*body)(benchmark::State& state, int threads));

}  // namespace xdna_gemm::bench
