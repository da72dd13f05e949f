#include "train/output_folder.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "common/outputs.hpp"
#include "fingerprint.hpp"
#include "text/tokenizer.hpp"
#include "train/adapter.hpp"
#include "train/checkpoint.hpp"
#include "train/file_swap.hpp"
#include "train/loss_curve.hpp"
#include "train/model_folder.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t max_companion_bytes = 64 << 20;

// In the metadata of the saved weights.
constexpr const char* unfinished_key = "xdna_finetune_unfinished";
constexpr const char* companions_key = "xdna_finetune_files";  // each one's name and fingerprint

std::string companion_entry(const fs::path& name, std::string_view text) {
  return fmt::format("{}={};", name.string(), fingerprint(text));
}

std::optional<std::string> small_file_text(const fs::path& path) {
  if (!fs::is_regular_file(path) || fs::file_size(path) > max_companion_bytes) return std::nullopt;
  return xdna_gemm::read_file(path, max_companion_bytes);
}

bool is_checkpoint(const fs::path& path) try {
  const Checkpoint opened(path);
  return true;
} catch (const xdna_gemm::Error&) {
  return false;
}

// The files that a fine-tuned model takes over unchanged.
std::vector<fs::path> copied_files(const fs::path& folder) {
  std::vector<fs::path> files = tokenizer_files(folder);
  if (const fs::path path = folder / generation_config_name; fs::exists(path)) files.push_back(path);
  return files;
}

}  // namespace

std::vector<fs::path> model_files(const fs::path& folder) {
  std::vector<fs::path> files = copied_files(folder);
  for (const fs::path& path : weight_files(folder)) files.push_back(path);
  files.push_back(folder / config_name);
  return files;
}

OutputFolder::OutputFolder(fs::path folder, const fs::path& model_folder, const Layout& saved,
                           std::vector<fs::path> other_inputs, std::function<void(std::string_view)> tell,
                           const ChatChanges& chat, xdna_gemm::ElementType type)
    : folder_(std::move(folder)), tell_(std::move(tell)), for_adapter_(saved.lora.has_value()), type_(type) {
  if (folder_.empty()) fail(ErrorCode::invalid_argument, "--out is empty: give a folder");
  if (for_adapter_) {
    companions_[adapter_config_name] = adapter_config_text(saved, model_folder);
  } else {
    companions_[config_name] =
        saved_config_text(model_folder, type == xdna_gemm::ElementType::f32 ? "float32" : "bfloat16");
  }
  for (const fs::path& path : copied_files(model_folder)) {
    companions_[path.filename()] = xdna_gemm::read_file(path, max_companion_bytes);
  }
  apply(chat, model_folder);
  std::vector<fs::path> inputs = std::move(other_inputs);
  std::ranges::copy(model_files(model_folder), std::back_inserter(inputs));
  for (const auto& paths : {files(), misleading_files()}) {
    for (const fs::path& path : paths) xdna_gemm::cli::refuse_overwriting(path, inputs);
  }

  lock();
  FileSwap::settle(folder_);
  xdna_gemm::remove_abandoned_temporaries(folder_);
  // Better to learn now than after hours that one cannot be written.
  for (const fs::path& path : files()) {
    if (!is_present(path) || is_own(path)) const xdna_gemm::AtomicWriter trial(path);
  }
}

void OutputFolder::apply(const ChatChanges& chat, const fs::path& model_folder) {
  if (!chat.template_folder.empty()) {
    companions_.erase("chat_template.jinja");
    for (const char* name : {"chat_template.jinja", "tokenizer_config.json"}) {
      if (const auto text = small_file_text(chat.template_folder / name)) companions_[name] = *text;
    }
  }
  if (chat.end_tokens.empty()) return;
  const std::vector<Token> named = read_end_tokens(model_folder);
  std::vector<Token> ends;
  std::ranges::copy_if(chat.end_tokens, std::back_inserter(ends),
                       [&](Token token) { return std::ranges::count(named, token) == 0; });
  if (ends.empty()) return;
  ends.insert(ends.end(), named.begin(), named.end());
  std::string& generation = companions_.try_emplace(generation_config_name, "{}").first->second;
  generation = with_end_tokens(generation, ends);
  if (!for_adapter_) companions_[config_name] = with_end_tokens(companions_[config_name], ends);
}

void OutputFolder::lock() {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) fail(ErrorCode::io, "cannot create the folder {}: {}", folder_.string(), error.message());
  lock_.reset(::opendir(folder_.c_str()));
  if (!lock_) fail(ErrorCode::io, "cannot open the folder {}: {}", folder_.string(), std::strerror(errno));
  // Any other failure is a file system without locks.
  if (::flock(::dirfd(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail(ErrorCode::io, "another run is saving into {}: stop it, or choose another --out", folder_.string());
  }
}

fs::path OutputFolder::checkpoint() const { return folder_ / checkpoint_name; }

fs::path OutputFolder::weights_file() const {
  return folder_ / (for_adapter_ ? adapter_weights_name : weights_name);
}

// Of either kind, by any run.
std::vector<fs::path> OutputFolder::saved_weights() const {
  std::vector<fs::path> paths{folder_ / weights_name, folder_ / adapter_weights_name};
  std::erase_if(paths,
                [](const fs::path& path) { return fs::is_symlink(path) || !notes_if_saved_here(path); });
  return paths;
}

std::vector<fs::path> OutputFolder::files() const {
  std::vector<fs::path> paths{weights_file(), checkpoint(), loss_curve()};
  for (const auto& [name, text] : companions_) paths.push_back(folder_ / name);
  return paths;
}

void OutputFolder::check_no_result() const {
  if (is_checkpoint(checkpoint())) {
    const Checkpoint old(checkpoint());
    fail(ErrorCode::invalid_argument,
         "{} already holds a run, at step {} of {}: choose another --out, add --resume to `train` on, or add "
         "--overwrite to replace it",
         folder_.string(), old.steps_done(), old.planned_steps());
  }
  if (!holds_own_model()) return;
  fail(ErrorCode::invalid_argument,
       "{} already holds a model or an adapter: choose another --out, or add --overwrite", folder_.string());
}

void OutputFolder::check_no_foreign_files() const {
  const std::vector<fs::path> foreign = foreign_files();
  if (foreign.empty()) return;
  const fs::path& first = foreign.front();
  const bool is_model = first.filename() == weights_name || first.filename() == config_name;
  fail(
      ErrorCode::invalid_argument,
      "{} already holds {}{}, which {}: move it, choose another --out, or add --overwrite to have it renamed",
      folder_.string(), is_model ? "a model's " : "", first.filename().string(),
      fs::is_symlink(first) ? "is a link to elsewhere" : "this program did not write");
}

bool OutputFolder::holds_own_model() const { return !saved_weights().empty(); }

bool OutputFolder::holds_finished_model() const {
  return std::ranges::any_of(std::array{weights_name, adapter_weights_name}, [&](const char* name) {
    const auto notes = notes_if_saved_here(folder_ / name);
    return notes && !notes->contains(unfinished_key);
  });
}

// Those that this model lacks, and that Transformers would load with it. A tokenizer.json hides vocab.json
// and merges.txt, so they never are.
std::vector<fs::path> OutputFolder::misleading_files() const {
  std::vector<fs::path> paths = copied_files(folder_);
  std::erase_if(paths, [&](const fs::path& path) {
    const fs::path name = path.filename();
    return companions_.contains(name) || ((name == "vocab.json" || name == "merges.txt") && !is_own(path));
  });
  const fs::path other_config = folder_ / (for_adapter_ ? config_name : adapter_config_name);
  const fs::path other_weights = folder_ / (for_adapter_ ? weights_name : adapter_weights_name);
  if (is_present(other_config)) paths.push_back(other_config);
  if (is_own(other_weights)) paths.push_back(other_weights);
  return paths;
}

std::vector<fs::path> OutputFolder::foreign_files() const {
  std::vector<fs::path> paths = files();
  std::ranges::copy(misleading_files(), std::back_inserter(paths));
  std::erase_if(
      paths, [&](const fs::path& path) { return !is_present(path) || is_up_to_date(path) || is_own(path); });
  return paths;
}

bool OutputFolder::is_up_to_date(const fs::path& companion) const {
  const auto wanted = companions_.find(companion.filename());
  return wanted != companions_.end() && small_file_text(companion) == wanted->second;
}

bool OutputFolder::is_own(const fs::path& file) const {
  if (file == checkpoint()) return is_checkpoint(file);  // it may be a link to a larger disk
  if (fs::is_symlink(file)) return false;
  if (file.extension() == ".safetensors") return notes_if_saved_here(file).has_value();
  const std::optional<std::string> text = small_file_text(file);
  if (!text || file == loss_curve()) return text && is_loss_curve(*text);
  return std::ranges::any_of(saved_weights(), [&](const fs::path& weights) {
    auto notes = notes_if_saved_here(weights).value_or(xdna_gemm::TensorMetadata());
    // Release 0.1 kept no list, but always wrote the config.
    if (!notes.contains(companions_key)) return file.filename() == config_name;
    return notes[companions_key].find(companion_entry(file.filename(), *text)) != std::string::npos;
  });
}

// The old name stays too if it can, since the file may be a part of the old result.
void OutputFolder::keep_under_new_name(const fs::path& foreign) const {
  fs::path unused = foreign.string() + ".replaced";
  for (int copy = 2; is_present(unused); ++copy)
    unused = fmt::format("{}.replaced-{}", foreign.string(), copy);
  if (::link(foreign.c_str(), unused.c_str()) != 0) fs::rename(foreign, unused);
  tell_(fmt::format("Kept a file that was in the way as {}", unused.string()));
}

void OutputFolder::make_way_for_checkpoint() const {
  if (!is_present(checkpoint()) || is_own(checkpoint())) return;
  keep_under_new_name(checkpoint());
  fs::remove(checkpoint());
}

void OutputFolder::save_model(const Parameters& weights, bool finished, std::string_view curve) const try {
  FileSwap swap(folder_);
  xdna_gemm::TensorMetadata notes;
  for (const auto& [name, text] : companions_) {
    notes[companions_key] += companion_entry(name, text);
    if (!is_up_to_date(folder_ / name)) xdna_gemm::write_file(swap.replace(name), text);
  }
  if (!finished) notes[unfinished_key] = "1";
  save_tensors(weights, swap.replace(weights_file().filename()), notes, type_);
  curve.empty() ? swap.remove(loss_curve().filename())
                : xdna_gemm::write_file(swap.replace(loss_curve().filename()), curve);
  for (const fs::path& path : misleading_files()) swap.remove(path.filename());
  for (const fs::path& path : foreign_files()) {
    keep_under_new_name(path);
    swap.remove(path.filename());
  }
  swap.commit();
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::io, "cannot write into {}: {}", folder_.string(), error.code().message());
}

}  // namespace finetune
