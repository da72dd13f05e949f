// The folder that a run saves into: a model that Transformers loads or an adapter that PEFT does, and the
// checkpoint beside it. No file that this program did not write is ever changed or removed, nor written
// through a link.
#pragma once

#include <dirent.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/parameters.hpp"

namespace finetune {

// The files that make up a model, tokenizer included.
std::vector<std::filesystem::path> model_files(const std::filesystem::path& folder);

class OutputFolder {
 public:
  // Creates the folder and locks it against other runs. Throws if saving would replace the model or another
  // input.
  OutputFolder(std::filesystem::path folder, const std::filesystem::path& model_folder, const Layout& saved,
               std::vector<std::filesystem::path> other_inputs,
               xdna_gemm::ElementType type = xdna_gemm::ElementType::f32);

  // Not *.safetensors, since some loaders take every such file for a shard.
  std::filesystem::path checkpoint() const { return folder_ / "training.checkpoint"; }
  std::filesystem::path loss_curve() const { return folder_ / "loss.svg"; }

  // All that a run writes here.
  std::vector<std::filesystem::path> files() const;

  // Throws unless the folder holds no run, or a finished one.
  void check_no_unfinished_run() const;

  // Throws if a file from elsewhere is in the way.
  void check_no_foreign_files() const;

  bool holds_own_model() const;
  bool holds_finished_model() const;

  // Gives each file from elsewhere that is in the way a new name, and returns those names.
  std::vector<std::filesystem::path> set_foreign_files_aside() const;

  // Only after set_foreign_files_aside().
  void save_model(const Parameters& weights, bool finished) const;

 private:
  struct Close {
    void operator()(DIR* folder) const { ::closedir(folder); }
  };

  void lock();
  std::filesystem::path weights_file() const;
  std::vector<std::filesystem::path> saved_weights() const;
  std::vector<std::filesystem::path> misleading_files() const;
  std::vector<std::filesystem::path> foreign_files() const;
  bool is_own(const std::filesystem::path& file) const;
  bool is_up_to_date(const std::filesystem::path& companion) const;

  std::filesystem::path folder_;
  bool for_adapter_;
  xdna_gemm::ElementType type_;
  std::map<std::filesystem::path, std::string> companions_;  // the config's and the tokenizer's text, by name
  std::unique_ptr<DIR, Close> lock_;
};

}  // namespace finetune
