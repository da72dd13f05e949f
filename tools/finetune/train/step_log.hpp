// JSON Lines with one object for each step, which can be read while it grows.
#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <span>

#include "train/trainer.hpp"

namespace finetune {

class StepLog {
 public:
  // Starts the file afresh with the checkpoint's steps, so that none is lost or repeated after a kill.
  // Throws if it cannot be opened. If it later cannot be written, `warn` hears once and the log ends there.
  StepLog(std::filesystem::path path, std::span<const StepRecord> history,
          std::function<void(std::string_view)> warn);

  void append(const StepRecord& record);

 private:
  std::filesystem::path path_;
  std::ofstream file_;
  std::function<void(std::string_view)> warn_;
  Index steps_ = 0;
  std::uintmax_t whole_lines_bytes_ = 0;
};

// Whether a StepLog has written a step to it.
bool is_step_log(const std::filesystem::path& path);

}  // namespace finetune
