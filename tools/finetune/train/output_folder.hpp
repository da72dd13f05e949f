// The folder that a run saves into: a model that Transformers loads, and the checkpoint beside it.
#pragma once

#include <dirent.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/parameters.hpp"

namespace gpt2 {

// The files that make up a model, tokenizer included.
std::vector<std::filesystem::path> model_files(const std::filesystem::path& folder);

// Throws if `output` is one of `kept`, under any name.
void refuse_overwriting(const std::filesystem::path& output, const std::vector<std::filesystem::path>& kept);

class OutputFolder {
 public:
  // Creates the folder and locks it against other runs. Throws if saving would replace an input.
  OutputFolder(std::filesystem::path folder, const std::filesystem::path& model_folder,
               const std::filesystem::path& data);

  // Not *.safetensors, since some loaders take every such file for a shard.
  std::filesystem::path checkpoint() const { return folder_ / "training.checkpoint"; }
  std::filesystem::path loss_curve() const { return folder_ / "loss.svg"; }

  // All that a run writes here.
  std::vector<std::filesystem::path> files() const;

  // Throws unless the folder holds no model, or only what a finished run left.
  void check_replaceable() const;

  void save_model(const Parameters& weights) const;

 private:
  struct Close {
    void operator()(DIR* folder) const { ::closedir(folder); }
  };

  void lock();

  std::filesystem::path folder_;
  std::map<std::filesystem::path, std::string> companions_;  // the config's and the tokenizer's text, by name
  std::unique_ptr<DIR, Close> lock_;
};

}  // namespace gpt2
