// The folder that a run saves into: a model that Transformers loads or an adapter that PEFT does, and the
// checkpoint beside it. No file that this program did not write is ever changed or removed, nor written
// through a link.
#pragma once

#include <dirent.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "model/parameters.hpp"

namespace finetune {

// The files that make up a model, tokenizer included.
std::vector<std::filesystem::path> model_files(const std::filesystem::path& folder);

// How the saved model chats, where that differs from the one that it was made from.
struct ChatChanges {
  std::filesystem::path template_folder;  // an adapter's, or empty
  std::set<Token> end_tokens;
};

class OutputFolder {
 public:
  // Creates the folder and locks it against other runs. Throws if saving would replace the model or another
  // input. `tell` hears of each file from elsewhere that is given a new name.
  OutputFolder(std::filesystem::path folder, const std::filesystem::path& model_folder, const Layout& saved,
               std::vector<std::filesystem::path> other_inputs, std::function<void(std::string_view)> tell,
               const ChatChanges& chat = {}, xdna_gemm::ElementType type = xdna_gemm::ElementType::f32);

  std::filesystem::path checkpoint() const;
  std::filesystem::path loss_curve() const { return folder_ / "loss.svg"; }

  // All that a run writes here.
  std::vector<std::filesystem::path> files() const;

  // Throws if the folder holds a model, an adapter or a checkpoint that this program saved.
  void check_no_result() const;

  // Throws if a file from elsewhere is in the way.
  void check_no_foreign_files() const;

  bool holds_own_model() const;
  bool holds_finished_model() const;

  void make_way_for_checkpoint() const;

  // The weights and all that goes with them replace the old ones at one instant. A run gives its `curve`.
  void save_model(const Parameters& weights, bool finished, std::string_view curve = {}) const;

 private:
  struct Close {
    void operator()(DIR* folder) const { ::closedir(folder); }
  };

  void apply(const ChatChanges& chat, const std::filesystem::path& model_folder);
  void lock();
  void keep_under_new_name(const std::filesystem::path& foreign) const;
  std::filesystem::path weights_file() const;
  std::vector<std::filesystem::path> saved_weights() const;
  std::vector<std::filesystem::path> misleading_files() const;
  std::vector<std::filesystem::path> foreign_files() const;
  bool is_own(const std::filesystem::path& file) const;
  bool is_up_to_date(const std::filesystem::path& companion) const;

  std::filesystem::path folder_;
  std::function<void(std::string_view)> tell_;
  bool for_adapter_;
  xdna_gemm::ElementType type_;
  std::map<std::filesystem::path, std::string> companions_;  // the config's and the tokenizer's text, by name
  std::unique_ptr<DIR, Close> lock_;
};

}  // namespace finetune
