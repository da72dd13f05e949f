#include "train/model_folder.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "src/io/parse_json.hpp"
#include "train/tensors.hpp"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using xdna_gemm::SafetensorsReader;

constexpr const char* signature_key = "xdna_finetune_model";

struct StoredTensor {
  const SafetensorsReader* file;
  std::string name;
};

// Without what wraps the model: GPT2LMHeadModel, torch.compile and DistributedDataParallel each add a part.
std::string plain_name(std::string_view name) {
  std::string plain;
  for (const auto letters : std::views::split(name, '.')) {
    const std::string_view part(letters.begin(), letters.end());
    if (part != "transformer" && part != "_orig_mod" && part != "module")
      plain.append(plain.empty() ? "" : ".").append(part);
  }
  return plain;
}

// By plain name. The causal masks that old checkpoints hold are left out.
std::map<std::string, StoredTensor> list_tensors(const std::vector<SafetensorsReader>& files) {
  std::map<std::string, StoredTensor> stored;
  for (const SafetensorsReader& file : files) {
    for (const xdna_gemm::TensorInfo& tensor : file.tensors()) {
      const std::string name = plain_name(tensor.name);
      if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) continue;
      if (!stored.try_emplace(name, StoredTensor{&file, tensor.name}).second) {
        fail(ErrorCode::bad_file, "{} holds a second copy of tensor {:.80}", file.path().string(), name);
      }
    }
  }
  return stored;
}

// Comes before the allocation, whose size the config alone decides. A smaller mismatch is named by its
// tensor.
void check_files_suffice(const std::vector<fs::path>& files, const Config& config, const fs::path& folder) {
  constexpr Index harmless_count = 1 << 20;
  std::uintmax_t bytes = 0;
  for (const fs::path& file : files) bytes += fs::file_size(file);
  const Index count = Parameters::count(config);
  if (count <= harmless_count || std::cmp_less_equal(count, bytes)) return;
  fail(ErrorCode::bad_file,
       "the weights in {} take {} bytes, too few for the {} parameters that config.json implies: use the "
       "config that was saved with them",
       folder.string(), bytes, count);
}

void check_tied(const StoredTensor& head, const Parameters& weights) {
  Matrix<float> values(weights.config().vocabulary, weights.config().channels);
  read_tensor(*head.file, head.name, {.view = values});
  if (!std::equal(values.values().begin(), values.values().end(), weights.token_embedding.data)) {
    fail(ErrorCode::bad_file,
         "{} has an lm_head.weight that differs from wte.weight, but this program ties them",
         head.file->path().string());
  }
}

}  // namespace

std::vector<fs::path> weight_files(const fs::path& folder) {
  if (fs::exists(folder / weights_name)) return {folder / weights_name};
  const fs::path index = folder / "model.safetensors.index.json";
  if (!fs::exists(index)) {
    fail(ErrorCode::io, "{} has no {} or {}: Transformers' save_pretrained converts other formats",
         folder.string(), weights_name, index.filename().string());
  }
  const json weight_map = xdna_gemm::read_json_object(index, max_config_bytes).value("weight_map", json());
  std::set<fs::path> shards;
  for (const json& shard : weight_map) {
    if (!shard.is_string() || fs::path(shard.get<std::string>()).has_parent_path()) {
      fail(ErrorCode::bad_file, "{} lists {:.80}, which is not the name of a file beside it", index.string(),
           shard.dump());
    }
    shards.insert(folder / shard.get<std::string>());
  }
  if (shards.empty()) fail(ErrorCode::bad_file, "{} lists no shard in its weight_map", index.string());
  return {shards.begin(), shards.end()};
}

Parameters load_weights(const fs::path& folder) {
  const Config config = read_config(folder);
  const std::vector<fs::path> paths = weight_files(folder);
  const std::vector<SafetensorsReader> files(paths.begin(), paths.end());
  check_files_suffice(paths, config, folder);
  std::map<std::string, StoredTensor> unread = list_tensors(files);

  // A file may hold the tied embedding under either of its names, or both.
  auto head = unread.extract("lm_head.weight");
  if (head && unread.try_emplace("wte.weight", head.mapped()).second) head = {};

  Parameters weights(config);
  for (const NamedTensor& tensor : weights.tensors()) {
    const auto stored = unread.extract(tensor.name);
    if (!stored) {
      fail(ErrorCode::bad_file, "the weights in {} lack tensor {}, which config.json implies",
           folder.string(), tensor.name);
    }
    read_tensor(*stored.mapped().file, stored.mapped().name, tensor);
  }
  if (!unread.empty()) {
    const StoredTensor& extra = unread.begin()->second;
    fail(ErrorCode::bad_file, "{} has tensor {:.80}, which the {}-layer GPT-2 of config.json does not",
         extra.file->path().string(), extra.name, config.layers);
  }
  if (head) check_tied(head.mapped(), weights);
  return weights;
}

void save_tensors(const Parameters& parameters, const fs::path& file, xdna_gemm::TensorMetadata notes) {
  std::vector<xdna_gemm::TensorInfo> declared;
  declare_tensors(parameters, "", declared);
  notes.insert({{"format", "pt"}, {signature_key, "1"}});
  xdna_gemm::SafetensorsWriter writer(file, std::move(declared), notes);
  write_tensors(parameters, "", writer);
  writer.commit();
}

std::optional<xdna_gemm::TensorMetadata> notes_if_saved_here(const fs::path& file) try {
  const SafetensorsReader reader(file);
  return reader.metadata().contains(signature_key) ? std::optional(reader.metadata()) : std::nullopt;
} catch (const xdna_gemm::Error&) {
  return std::nullopt;
}

}  // namespace gpt2
