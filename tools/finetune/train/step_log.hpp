// JSON Lines with one object for each step, which can be read while it grows.
#pragma once

#include <filesystem>
#include <fstream>
#include <span>

#include "train/trainer.hpp"

namespace gpt2 {

class StepLog {
 public:
  // Starts the file afresh with the checkpoint's steps, so that none is lost or repeated after a kill.
  StepLog(std::filesystem::path path, std::span<const StepRecord> history);

  void append(const StepRecord& record);

 private:
  void flush();

  std::filesystem::path path_;
  std::ofstream file_;
  Index steps_ = 0;
};

}  // namespace gpt2
