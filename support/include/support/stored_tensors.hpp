// Finding a model's or an adapter's tensors, under the names that they really have in people's files.
#pragma once

#include <filesystem>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "support/parse_json.hpp"
#include "xdna_gemm/safetensors.hpp"

namespace xdna_gemm {

inline constexpr const char* weights_name = "model.safetensors";

// The shard of each tensor, by the folder's index. It is empty if the folder has all in one file.
inline std::map<std::string, std::filesystem::path> read_shard_index(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  constexpr std::uint64_t max_index_bytes = 4 << 20;
  if (fs::exists(folder / weights_name)) return {};
  const fs::path index = folder / "model.safetensors.index.json";
  if (!fs::exists(index)) {
    fail(ErrorCode::io, "{} has no {} or {}: Transformers' save_pretrained converts other formats",
         folder.string(), weights_name, index.filename().string());
  }
  const InputJson weight_map = read_json_object(index, max_index_bytes).value("weight_map", InputJson());
  std::map<std::string, fs::path> shards;
  for (const auto& [name, shard] : weight_map.items()) {
    if (!shard.is_string() || fs::path(shard.get<std::string>()).has_parent_path()) {
      fail(ErrorCode::bad_file, "{} lists {:.80}, which is not the name of a file beside it", index.string(),
           shard.dump());
    }
    shards[name] = folder / shard.get<std::string>();
  }
  if (shards.empty()) fail(ErrorCode::bad_file, "{} lists no shard in its weight_map", index.string());
  return shards;
}

// model.safetensors, or else the shards that its index lists.
inline std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> files;
  for (const auto& [name, shard] : read_shard_index(folder)) files.insert(shard);
  if (files.empty()) return {folder / weights_name};
  return {files.begin(), files.end()};
}

// Names are compared without the parts that wrappers add.
class StoredTensors {
 public:
  struct Entry {
    const SafetensorsReader* file;
    const TensorInfo* tensor;
  };

  // `path` is one file, or a model's folder. Where two shards hold a tensor, the index says which counts.
  explicit StoredTensors(const std::filesystem::path& path) {
    const bool is_folder = std::filesystem::is_directory(path);
    const auto shards = is_folder ? read_shard_index(path) : std::map<std::string, std::filesystem::path>();
    for (const std::filesystem::path& each : is_folder ? weight_files(path) : std::vector{path})
      files_.emplace_back(each);
    for (const SafetensorsReader& file : files_) {
      for (const TensorInfo& tensor : file.tensors()) {
        const auto listed = shards.find(tensor.name);
        const bool is_listed = listed != shards.end() && listed->second == file.path();
        if (!is_computed(tensor.name)) add({&file, &tensor}, listed != shards.end(), is_listed);
      }
    }
  }

  bool has(std::string_view name) const { return unread_.contains(plain_name(name)); }

  // Each tensor can be taken once.
  std::optional<Entry> take_if_there(std::string_view name) {
    const auto stored = unread_.extract(plain_name(name));
    return stored ? std::optional(stored.mapped()) : std::nullopt;
  }

  // Throws if there is none, though `config_file` implies it.
  Entry take(const std::string& name, const std::filesystem::path& config_file) {
    if (const std::optional<Entry> stored = take_if_there(name)) return *stored;
    fail(ErrorCode::bad_file, "the weights in {} lack tensor {}, which {} implies",
         config_file.parent_path().string(), name, config_file.filename().string());
  }

  // A file may hold a tied embedding under either of its names, or both. Afterwards `embedding` finds it.
  // Returns the head if there are both, since they should be equal.
  std::optional<Entry> tie(std::string_view head, std::string_view embedding) {
    const std::optional<Entry> stored = take_if_there(head);
    return stored && unread_.try_emplace(plain_name(embedding), *stored).second ? std::nullopt : stored;
  }

  // Those that have not been taken, by their plain names.
  const std::map<std::string, Entry>& unread() const { return unread_; }

 private:
  // A model with a head, PEFT, torch.compile and DistributedDataParallel each add a part.
  static std::string plain_name(std::string_view name) {
    std::string plain;
    for (const auto letters : std::views::split(name, '.')) {
      const std::string_view part(letters.begin(), letters.end());
      if (part != "transformer" && part != "model" && part != "base_model" && part != "_orig_mod" &&
          part != "module")
        plain.append(plain.empty() ? "" : ".").append(part);
    }
    return plain;
  }

  // Old checkpoints hold these, which are not learned.
  static bool is_computed(std::string_view name) {
    return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
           name.ends_with(".rotary_emb.inv_freq");
  }

  void add(Entry entry, bool index_knows_name, bool index_names_file) {
    const auto [place, is_new] = unread_.try_emplace(plain_name(entry.tensor->name), entry);
    if (is_new) return;
    if (!index_knows_name || place->second.tensor->name != entry.tensor->name)
      fail(ErrorCode::bad_file, "{} holds a second copy of tensor {:.80}", entry.file->path().string(),
           place->first);
    if (index_names_file) place->second = entry;
  }

  std::vector<SafetensorsReader> files_;
  std::map<std::string, Entry> unread_;
};

}  // namespace xdna_gemm
