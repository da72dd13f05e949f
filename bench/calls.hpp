// The products that the benchmarks time, with their operands.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "xdna_gemm/matrix.hpp"

namespace xdna_gemm::bench {

struct Call {
  std::string kind;  // calls of one kind are timed together
  MatrixView<const float> a;
  MatrixView<const float> b;
  MatrixView<float> c;
  std::span<const float> bias;
  bool accumulates = false;

  Shape shape() const { return {a.rows, a.cols, b.cols}; }
};

// Owns row-major matrices of seeded noise, aligned to a cache line as a framework's tensors are.
class Operands {
 public:
  MatrixView<float> make(Index rows, Index cols);

 private:
  std::deque<std::vector<float>> storage_;
};

// One training step of GPT-2 small at 4 x 64 tokens: 147 calls in the model's order and layouts. Every layer
// has its own weights and gradients, so that they come from main memory.
std::vector<Call> training_step(Operands& operands);

// Cubes up to 512, primes and power-of-two strides. Each call comes many times in a row.
std::vector<Call> small_shapes(Operands& operands);

// From 1x1x1 to 32x32x32, where a call's own cost counts.
std::vector<Call> tiny_shapes(Operands& operands);

// Sixty that nobody chose: each size is log-uniform from 1 to 4096, and each input lies by rows or by
// columns. They have from 10^5 to 10^9 multiply-adds.
std::vector<Call> drawn_shapes(Operands& operands, unsigned seed);

// Five of x W^T, from tiny to large, which doors.py has too.
std::vector<Call> door_shapes(Operands& operands);

// Larger cubes, a Llama 7B layer and 4096 tokens.
std::vector<Call> large_shapes(Operands& operands);

// The products of one of SmolLM2-135M's layers at 512 tokens, and those of its adapter of rank 8.
std::vector<Call> lora_shapes(Operands& operands);

// GPT-2's 49 forward calls, for each number of rows in turn. The same weights serve them all.
std::vector<Call> generation(Operands& operands, std::span<const Index> row_counts);

double total_flops(std::span<const Call> calls);

}  // namespace xdna_gemm::bench
