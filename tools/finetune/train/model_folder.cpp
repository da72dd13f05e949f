#include "train/model_folder.hpp"

#include <algorithm>

#include "train/memory.hpp"
#include "train/npu_copies.hpp"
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

bool rounds(const xdna_gemm::Context& context) { return context.design().format != xdna_gemm::Format::f32; }

// A model's files, from which each tensor is taken once.
class Loader {
 public:
  Loader(const fs::path& folder, const Layout& layout) : folder_(folder), layout_(layout) {
    const Config& config = layout.config;
    check_files_suffice(weight_files(folder), config, folder);
    if (config.ties_head)
      second_head_ = stored_.tie(config.tensor_name(head_name), Parameters::embedding_name(config));
  }

  Parameters load(const Parameters::Packer& pack = {}) {
    check_memory(Parameters::count(layout_).bytes(), "the model in " + folder_.string(), "use a smaller one");
    Parameters weights(layout_, pack);
    read_all(stored_, weights, folder_ / config_name);
    if (second_head_) check_tied(*second_head_, weights.token_embedding, layout_.config);
    return weights;
  }

  Parameters load_packed() && {
    std::map<const xdna_gemm::InputFile*, std::shared_ptr<const WatchedFile>> watched;
    xdna_gemm::Buffer scratch;
    Parameters weights = load([&](const Linear& layer, std::span<const NamedTensor> parts) {
      const Stack stack = take(layer, parts);
      for (const FrozenMatrix::Source& source : stack.sources) {
        if (!watched[source.file]) watched[source.file] = std::make_shared<WatchedFile>(*source.file);
      }
      auto matrix =
          std::make_shared<FrozenMatrix>(layer.weight.wide.rows, layer.weight.wide.cols, stack.sources);
      for (const auto& [i, entry] : stack.to_round)
        read_rounded(entry, parts[i], &matrix->view()(layer.modules[i].rows.begin, 0), scratch);
      return matrix;
    });
    for (const auto& [file, watch] : watched) weights.mapped_files.push_back(watch);
    return weights;
  }

  double mapped_bytes() && {
    double bytes = 0;
    Parameters::count(layout_, [&](const Linear& layer, std::span<const NamedTensor> parts) {
      bytes += static_cast<double>(FrozenMatrix::mapped_bytes(take(layer, parts).sources));
      return nullptr;
    });
    return bytes;
  }

 private:
  // The tensors of one packed matrix.
  struct Stack {
    std::vector<FrozenMatrix::Source> sources;
    std::map<std::size_t, StoredTensors::Entry> to_round;  // by module
  };

  Stack take(const Linear& layer, std::span<const NamedTensor> parts) {
    const Index row_bytes = layer.weight.wide.cols * Index{sizeof(Bf16)};
    Stack stack;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const StoredTensors::Entry entry = stored_.take(parts[i].name, folder_ / config_name);
      const Index first_row = layer.modules[i].rows.begin;
      if (is_stored_as_packed(entry, parts[i])) {
        stack.sources.push_back({{first_row * row_bytes, (first_row + parts[i].values.rows) * row_bytes},
                                 &entry.file->file(),
                                 static_cast<Index>(entry.file->offset_bytes(*entry.tensor))});
      } else {
        stack.to_round[i] = entry;
      }
    }
    return stack;
  }

  const fs::path& folder_;
  const Layout& layout_;
  StoredTensors stored_{folder_};
  std::optional<StoredTensors::Entry> second_head_;
};

}  // namespace

Parameters load_weights(const fs::path& folder) { return Loader(folder, read_config(folder)).load(); }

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
  return Loader(folder, frozen_layout(folder, backends)).load_packed();
}

double frozen_bytes(const fs::path& folder, const Backends& backends) {
  const Layout layout = frozen_layout(folder, backends);
  return Parameters::count(layout).bytes() -
         (makes_npu_copies(backends.main) ? Loader(folder, layout).mapped_bytes() : 0);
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
