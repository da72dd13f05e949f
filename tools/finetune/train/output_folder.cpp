#include "train/output_folder.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "text/tokenizer.hpp"
#include "train/checkpoint.hpp"
#include "train/model_folder.hpp"
#include "xdna_gemm/file.hpp"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t max_companion_bytes = 64 << 20;

bool same_file(const fs::path& one, const fs::path& other) {
  std::error_code either_is_absent;
  return fs::equivalent(one, other, either_is_absent) ||
         fs::weakly_canonical(fs::absolute(one)) == fs::weakly_canonical(fs::absolute(other));
}

// The files that a fine-tuned model takes over unchanged.
std::vector<fs::path> copied_files(const fs::path& folder) {
  std::vector<fs::path> files = tokenizer_files(folder);
  if (const fs::path path = folder / "generation_config.json"; fs::exists(path)) files.push_back(path);
  return files;
}

}  // namespace

std::vector<fs::path> model_files(const fs::path& folder) {
  std::vector<fs::path> files = copied_files(folder);
  for (const fs::path& path : weight_files(folder)) files.push_back(path);
  files.push_back(folder / config_name);
  return files;
}

void refuse_overwriting(const fs::path& output, const std::vector<fs::path>& kept) {
  for (const fs::path& path : kept) {
    if (!same_file(output, path)) continue;
    fail(ErrorCode::invalid_argument, "writing {} would overwrite {}: choose another place for the output",
         output.string(), path.string());
  }
}

OutputFolder::OutputFolder(fs::path folder, const fs::path& model_folder, const fs::path& data)
    : folder_(std::move(folder)) {
  if (folder_.empty()) fail(ErrorCode::invalid_argument, "--out is empty: give a folder");
  companions_[config_name] = f32_config_text(model_folder);
  for (const fs::path& path : copied_files(model_folder)) {
    companions_[path.filename()] = xdna_gemm::read_file(path, max_companion_bytes);
  }
  std::vector<fs::path> inputs = model_files(model_folder);
  inputs.push_back(data);
  for (const fs::path& path : files()) refuse_overwriting(path, inputs);

  lock();
  xdna_gemm::remove_abandoned_temporaries(folder_);
  // Better to learn now than after hours that one cannot be written.
  for (const fs::path& path : files()) const xdna_gemm::AtomicWriter trial(path);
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

std::vector<fs::path> OutputFolder::files() const {
  std::vector<fs::path> paths{folder_ / weights_name, checkpoint(), loss_curve()};
  for (const auto& [name, text] : companions_) paths.push_back(folder_ / name);
  return paths;
}

void OutputFolder::check_replaceable() const {
  if (fs::exists(checkpoint())) {
    const Checkpoint old(checkpoint());
    if (old.steps_done() >= old.planned_steps()) return;
    fail(ErrorCode::invalid_argument,
         "{} holds a run that stopped after step {} of {}: add --resume to go on, or --overwrite to start "
         "again",
         folder_.string(), old.steps_done(), old.planned_steps());
  }
  if (holds_foreign_model(folder_)) {
    fail(ErrorCode::invalid_argument, "{} already holds a model: choose another --out, or add --overwrite",
         folder_.string());
  }
}

void OutputFolder::save_model(const Parameters& weights) const {
  save_tensors(weights, folder_ / weights_name);
  for (const auto& [name, text] : companions_) xdna_gemm::write_file(folder_ / name, text);
  // What an earlier model left of its tokenizer would be loaded with this one's.
  for (const fs::path& path : copied_files(folder_)) {
    if (!companions_.contains(path.filename())) fs::remove(path);
  }
}

}  // namespace gpt2
