#include "bench/calls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <random>

#include "support/buffer.hpp"
#include "xdna_gemm/workload.hpp"

namespace xdna_gemm::bench {
namespace {

struct Linear {
  Layer layer;
  Index in;
  Index out;
};

std::vector<Linear> linear_layers(const Gpt2Shape& model) {
  const Index channels = model.channels;
  std::vector<Linear> linears;
  for (Index block = 0; block < model.layers; ++block) {
    linears.insert(linears.end(), {{Layer::qkv, channels, 3 * channels},
                                   {Layer::attention_projection, channels, channels},
                                   {Layer::fc, channels, 4 * channels},
                                   {Layer::mlp_projection, 4 * channels, channels}});
  }
  linears.push_back({Layer::logits, channels, model.padded_vocabulary()});
  return linears;
}

std::span<const float> bias_of(Operands& operands, const Linear& linear) {
  if (linear.layer == Layer::logits) return {};
  return {operands.make(1, linear.out).data, static_cast<std::size_t>(linear.out)};
}

// A linear layer's forward, dX and dW, with no names yet.
std::array<Call, 3> passes(Operands& operands, Index tokens, const Linear& linear) {
  const auto x = operands.make(tokens, linear.in);
  const auto w = operands.make(linear.out, linear.in);
  const auto dy = operands.make(tokens, linear.out);
  return {Call{"forward", x, w.transposed(), operands.make(tokens, linear.out), bias_of(operands, linear)},
          Call{"dX", dy, w, operands.make(tokens, linear.in)},
          Call{"dW", dy.transposed(), x, operands.make(linear.out, linear.in), {}, true}};
}

void add(std::vector<Call>& calls, const std::string& family, Call call) {
  call.kind =
      fmt::format("{} {}{}{}", family, to_string(call.shape()), call.kind.empty() ? "" : " ", call.kind);
  constexpr double flops_worth_timing = 1e9;  // some milliseconds
  const double repeats = std::clamp(flops_worth_timing / call.shape().flops(), 1.0, 200.0);
  calls.insert(calls.end(), static_cast<std::size_t>(repeats), call);
}

Call row_major_call(Operands& operands, Shape shape) {
  return {"", operands.make(shape.m, shape.k), operands.make(shape.k, shape.n),
          operands.make(shape.m, shape.n)};
}

}  // namespace

MatrixView<float> Operands::make(Index rows, Index cols) {
  std::vector<float>& values = storage_.emplace_back(rows * cols + cache_line_bytes);
  std::minstd_rand random(storage_.size());
  for (float& value : values) value = static_cast<float>(random()) * 0x1p-30F - 1;
  void* start = values.data();
  std::size_t room = values.size() * sizeof(float);
  std::align(cache_line_bytes, rows * cols * sizeof(float), start, room);
  return row_major(static_cast<float*>(start), rows, cols);
}

std::vector<Call> training_step(Operands& operands) {
  const Gpt2Shape model;
  std::vector<Call> calls;
  std::vector<Call> backward;
  for (const Linear& linear : linear_layers(model)) {
    auto [forward, dx, dw] = passes(operands, model.tokens, linear);
    forward.kind = to_string(Role{linear.layer, Pass::forward});
    dx.kind = to_string(Role{linear.layer, Pass::dx});
    dw.kind = to_string(Role{linear.layer, Pass::dw});
    calls.push_back(forward);
    backward.insert(backward.end(), {dw, dx});
  }
  calls.insert(calls.end(), backward.rbegin(), backward.rend());
  return calls;
}

std::vector<Call> small_shapes(Operands& operands) {
  std::vector<Call> calls;
  for (Index size = 64; size <= 512; size *= 2)
    add(calls, "cube", row_major_call(operands, {size, size, size}));
  for (const Shape shape : {Shape{67, 61, 71}, {251, 257, 263}, {1021, 1031, 1033}, {127, 4093, 509}})
    add(calls, "primes", row_major_call(operands, shape));
  const auto strided = [&] { return operands.make(512, 8192).block(0, 0, 512, 512); };
  add(calls, "stride 8192", {"A B", strided(), strided(), strided()});
  add(calls, "stride 8192", {"A B^T", strided(), strided().transposed(), strided()});
  add(calls, "stride 8192", {"A^T B", strided().transposed(), strided(), strided()});
  return calls;
}

std::vector<Call> tiny_shapes(Operands& operands) {
  std::vector<Call> calls;
  for (const Index size : {1, 4, 8, 16, 32}) add(calls, "cube", row_major_call(operands, {size, size, size}));
  return calls;
}

std::vector<Call> drawn_shapes(Operands& operands, unsigned seed) {
  std::mt19937 random(seed);
  const auto size = [&] {
    return static_cast<Index>(std::exp2(12 * 0x1p-32 * static_cast<double>(random())));
  };
  std::vector<Call> calls;
  for (int drawn = 0; drawn < 60;) {
    const Shape shape{size(), size(), size()};
    if (shape.flops() < 2e5 || shape.flops() > 2e9) continue;
    const bool turns_a = random() % 2 != 0;
    const bool turns_b = random() % 2 != 0;
    const auto input = [&](Index rows, Index cols, bool turned) {
      return turned ? operands.make(cols, rows).transposed() : operands.make(rows, cols);
    };
    add(calls, "drawn",
        {fmt::format("A{} B{}", turns_a ? "^T" : "", turns_b ? "^T" : ""), input(shape.m, shape.k, turns_a),
         input(shape.k, shape.n, turns_b), operands.make(shape.m, shape.n)});
    ++drawn;
  }
  return calls;
}

std::vector<Call> door_shapes(Operands& operands) {
  std::vector<Call> calls;
  for (const auto [m, k, n] :
       {Shape{7, 13, 5}, {50, 90, 70}, {3, 700, 1900}, {333, 777, 555}, {1500, 2100, 1300}})
    add(calls, "x W^T", {"", operands.make(m, k), operands.make(n, k).transposed(), operands.make(m, n)});
  return calls;
}

std::vector<Call> large_shapes(Operands& operands) {
  std::vector<Call> calls;
  for (Index size = 1024; size <= 4096; size *= 2)
    add(calls, "cube", row_major_call(operands, {size, size, size}));
  for (const Call& call : passes(operands, 512, {Layer::fc, 4096, 11008})) add(calls, "Llama", call);
  for (const Call& call : passes(operands, 4096, {Layer::fc, 768, 3072})) add(calls, "4096 tokens", call);
  return calls;
}

std::vector<Call> lora_shapes(Operands& operands) {
  std::vector<Call> calls;
  const auto add_layer = [&](const char* name, Index in, Index out) {
    for (const Call& call : passes(operands, 512, {Layer::logits, in, out})) add(calls, name, call);
  };
  add_layer("W", 576, 1536);
  add_layer("A", 576, 8);
  add_layer("B", 8, 1536);
  return calls;
}

std::vector<Call> generation(Operands& operands, std::span<const Index> row_counts) {
  std::vector<Call> widest;
  const Index most_rows = std::ranges::max(row_counts);
  for (const Linear& linear : linear_layers({})) {
    widest.push_back({"", operands.make(most_rows, linear.in),
                      operands.make(linear.out, linear.in).transposed(), operands.make(most_rows, linear.out),
                      bias_of(operands, linear)});
  }
  std::vector<Call> calls;
  for (const Index rows : row_counts) {
    for (Call call : widest) {
      call.kind = fmt::format("{} rows", rows);
      call.a.rows = call.c.rows = rows;
      calls.push_back(call);
    }
  }
  return calls;
}

double total_flops(std::span<const Call> calls) {
  double flops = 0;
  for (const Call& call : calls) flops += call.shape().flops();
  return flops;
}

}  // namespace xdna_gemm::bench
