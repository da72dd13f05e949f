// Packing for the fused dataflow, against packing the same source to a plain bf16 matrix.

#include <fmt/format.h>

#include <random>

#include "bench/race.hpp"
#include "src/pack/operand_packer.hpp"
#include "src/runtime/cache_flush.hpp"
#include "support/buffer.hpp"

namespace xdna_gemm::bench {
namespace {

// The largest weight in a layer of Llama 3.2 1B.
constexpr Index outputs = 8192;
constexpr Index inputs = 2048;

template <class T>
std::span<T> filled(Buffer& buffer) {
  const std::span<T> values(buffer.reserve<T>(outputs * inputs), outputs * inputs);
  std::minstd_rand random;
  for (T& value : values) {
    const float drawn = std::uniform_real_distribution<float>(-1, 1)(random);
    if constexpr (std::is_same_v<T, Bf16>) {
      value = to_bf16(drawn);
    } else {
      value = drawn;
    }
  }
  return values;
}

struct Entry {
  std::string name;
  OperandPacker packer;
  InputView source;
  std::span<const std::byte> memory;
  std::map<std::string, double> best_seconds = {};
};

template <class T>
void add_entries(std::vector<Entry>& entries, std::string_view type, std::span<T> values, int threads) {
  const MatrixView<const T> weight = row_major(values.data(), outputs, inputs);
  for (const CpuTarget target : runnable_targets()) {
    if (target.bit != runnable_targets().front().bit && target.name() != "AVX2") continue;
    const auto add = [&](std::string_view direction, InputView source) {
      entries.push_back({fmt::format("{}, {}, {}", target.name(), type, direction),
                         {target, threads},
                         source,
                         std::as_bytes(values)});
    };
    add("along K", weight);
    add("across K", weight.transposed());
  }
}

void packing(benchmark::State& state, int threads) {
  std::array<Buffer, 3> buffers;
  std::vector<Entry> entries;
  add_entries(entries, "f32", filled<float>(buffers[0]), threads);
  add_entries(entries, "bf16", filled<Bf16>(buffers[1]), threads);
  std::byte* const packed = std::as_writable_bytes(filled<Bf16>(buffers[2])).data();
  const std::tuple<std::string, Storage, Rounding> forms[] = {
      {"bf16", Storage::bf16_rows, Rounding::ties_to_even},
      {"bands", Storage::bf16_bands, Rounding::ties_to_even},
      {"bfp16", Storage::bfp16_panels, Rounding::ties_to_even},
      {"bfp16 by floor", Storage::bfp16_panels, Rounding::floor}};
  while (state.KeepRunning()) {
    for (Entry& entry : entries) {
      for (const auto& [form, storage, rounding] : forms) {
        const OperandLayout layout{.storage = storage,
                                   .rows = entry.source.rows(),
                                   .cols = entry.source.cols(),
                                   .rounding = rounding};
        flush_from_cache(entry.memory.data(), std::ssize(entry.memory));  // weights come from main memory
        const double seconds = seconds_of(
            [&] { entry.packer.pack(entry.source, layout, {0, layout.rows}, {0, layout.cols}, packed); });
        double& best = entry.best_seconds.try_emplace(form, seconds).first->second;
        best = std::min(best, seconds);
      }
    }
  }
  for (const Entry& entry : entries) {
    const double peer = entry.best_seconds.at("bf16");
    state.counters[entry.name + ": bf16, ms"] = peer * 1e3;
    for (const auto& [form, seconds] : entry.best_seconds) {
      if (form != "bf16") state.counters[entry.name + ": " + form + " over bf16"] = seconds / peer;
    }
  }
}

const bool packing_added = add_benchmark("packing", 7, packing);

}  // namespace
}  // namespace xdna_gemm::bench
