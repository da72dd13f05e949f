#include "train/npu_copies.hpp"

#include <algorithm>

#include "support/cgroup.hpp"
#include "xdna_gemm/layout.hpp"
#include "xdna_gemm/workload.hpp"

namespace finetune {
namespace {

double whole_copy_bytes(const Config& config, const xdna_gemm::Design& design, Directions directions) {
  const xdna_gemm::Shape block = design.block();
  const auto as_b = [&](Index k, Index n) {
    const xdna_gemm::Shape padded{block.m, xdna_gemm::round_up(k, block.k), xdna_gemm::round_up(n, block.n)};
    return static_cast<double>(operand_layout(xdna_gemm::Operand::b, padded, design).bytes());
  };
  const auto of = [&](Index in, Index out) {
    return as_b(in, out) + (directions == Directions::both ? as_b(out, in) : 0);
  };
  double bytes = of(config.channels, config.padded_vocabulary);
  for (const BlockDescription& described : config.blocks) {
    for (const xdna_gemm::Layer layer : xdna_gemm::block_layers)
      bytes += of(described.linear(layer).in, described.linear(layer).out());
  }
  return bytes;
}

}  // namespace

double npu_copy_bytes(const Config& config, const xdna_gemm::Context& context, Directions directions) {
  if (!makes_npu_copies(context)) return 0;
  const double share = context.npu_share().value_or(1);
  return (share == xdna_gemm::automatic_share ? 1 : share) *
         whole_copy_bytes(config, context.design(), directions);
}

double npu_buffer_bytes(const Config& config, const xdna_gemm::Context& context) {
  const auto logits = static_cast<double>(xdna_gemm::max_head_slice_rows * config.padded_vocabulary);
  return makes_npu_copies(context) ? logits * (sizeof(float) + sizeof(Bf16)) : 0;
}

std::optional<std::size_t> cache_bytes_for(const Config& config, const xdna_gemm::Design& design) {
  constexpr double room_for_padding = 1.1;  // of a product that is cut into launches
  const double wanted = room_for_padding * whole_copy_bytes(config, design, Directions::both);
  const double memory = xdna_gemm::memory_limit_bytes();
  if (wanted <= memory / 4) return std::nullopt;
  return static_cast<std::size_t>(std::min(wanted, memory * 3 / 4));
}

}  // namespace finetune
