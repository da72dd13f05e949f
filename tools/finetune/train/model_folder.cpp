#include "train/model_folder.hpp"

#include <algorithm>

#include "fingerprint.hpp"
#include "train/memory.hpp"
#include "train/tensors.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;
using xdna_gemm::SafetensorsReader;

constexpr const char* signature_key = "xdna_finetune_model";

// Comes before the allocation, whose size the config alone decides. A smaller mismatch is named by its
// tensor.
void check_files_suffice(const std::vector<fs::path>& files, const Config& config, const fs::path& folder) {
  constexpr Index harmless_count = 1 << 20;
  std::uintmax_t bytes = 0;
  for (const fs::path& file : files) bytes += fs::file_size(file);
  const Index count = Parameters::count(config).total();
  if (count <= harmless_count || std::cmp_less_equal(count, bytes)) return;
  fail(ErrorCode::bad_file,
       "the weights in {} take {} bytes, too few for the {} parameters that config.json implies: use the "
       "config that was saved with them",
       folder.string(), bytes, count);
}

void check_tied(const StoredTensors::Entry& head, const Parameters& weights) {
  Matrix<float> values(weights.config().vocabulary, weights.config().channels);
  read_tensor(*head.file, head.tensor->name, {.values = values});
  const Weight& held = weights.token_embedding;
  const std::span<const float> stored = values.values();
  const auto rounds_to = [](float value, Bf16 packed) {
    return to_float(xdna_gemm::to_bf16(value)) == to_float(packed);
  };
  if (held.is_packed() ? std::equal(stored.begin(), stored.end(), held.packed_values(), rounds_to)
                       : std::equal(stored.begin(), stored.end(), held.wide.data))
    return;
  fail(ErrorCode::bad_file, "{} has an lm_head.weight that differs from {}, but config.json ties them",
       head.file->path().string(), Parameters::embedding_name(weights.config()));
}

bool rounds(const xdna_gemm::Context& context) { return context.design().format != xdna_gemm::Format::f32; }

using PackLayer = std::function<xdna_gemm::PackedMatrix(const Linear& layer, InputView weight)>;

Parameters load(const fs::path& folder, const Layout& layout, const PackLayer& pack) {
  StoredTensors stored(folder);
  check_files_suffice(weight_files(folder), layout.config, folder);
  check_memory(Parameters::count(layout).bytes(), "the model in " + folder.string(), "use a smaller one");

  const Config& config = layout.config;
  const auto head = config.ties_head
                        ? stored.tie(config.tensor_name(head_name), Parameters::embedding_name(config))
                        : std::nullopt;

  Fingerprint packed;
  Parameters weights(layout, [&](const Linear& layer, std::span<const NamedTensor> parts) {
    Matrix<Bf16> values(layer.weight.wide.rows, layer.weight.wide.cols);
    for (std::size_t i = 0; i < parts.size(); ++i)
      read_rounded(stored.take(parts[i].name, folder / config_name), parts[i],
                   &values(layer.modules[i].rows.begin, 0));
    packed.add(std::as_bytes(values.values()));
    return pack(layer, values);
  });
  if (layout.packing.blocks) weights.packed_fingerprint = packed.text();
  read_all(stored, weights, folder / config_name);
  if (head) check_tied(*head, weights);
  return weights;
}

}  // namespace

Parameters load_weights(const fs::path& folder) { return load(folder, read_config(folder), {}); }

// The blocks' matrices are read only by products, which may round them anyway. An embedding is looked up.
Layout frozen_layout(const fs::path& folder, const Backends& backends) {
  const Config config = read_config(folder);
  const bool products_round =
      std::ranges::all_of(Parameters::block_linear_names(config),
                          [&](const std::string& layer) { return rounds(backends.of(layer)); });
  const StoredTensors stored(folder);
  const bool is_bf16 = std::ranges::all_of(stored.unread(), [](const auto& entry) {
    return entry.second.tensor->shape.size() != 2 || entry.second.tensor->dtype == "BF16";
  });
  return {config, Packing{.blocks = is_bf16 || products_round, .tables = is_bf16}};
}

Parameters load_frozen_weights(const fs::path& folder, const Backends& backends) {
  // A context in f32 would widen a bf16 file's weights.
  const xdna_gemm::Context bf16 =
      cpu_context(backends.main, xdna_gemm::Format::bf16, backends.main.threads());
  return load(folder, frozen_layout(folder, backends), [&](const Linear& layer, InputView weight) {
    const auto on_main = [&](const Module& module) { return &backends.of(module.name) == &backends.main; };
    const xdna_gemm::Context& owner =
        std::ranges::any_of(layer.modules, on_main) ? backends.main : backends.of(layer.modules.front().name);
    return (rounds(owner) ? owner : bf16).pack(weight);
  });
}

void save_tensors(const Parameters& parameters, const fs::path& file, xdna_gemm::TensorMetadata notes,
                  xdna_gemm::ElementType type) {
  std::vector<xdna_gemm::TensorInfo> declared;
  declare_tensors(parameters, "", declared, type);
  notes.insert({{"format", "pt"}, {signature_key, "1"}});
  xdna_gemm::SafetensorsWriter writer(file, std::move(declared), notes);
  write_tensors(parameters, "", writer, type);
  writer.commit();
}

std::optional<xdna_gemm::TensorMetadata> notes_if_saved_here(const fs::path& file) try {
  const SafetensorsReader reader(file);
  return reader.metadata().contains(signature_key) ? std::optional(reader.metadata()) : std::nullopt;
} catch (const xdna_gemm::Error&) {
  return std::nullopt;
}

}  // namespace finetune
