#include "train/step_log.hpp"

#include <cerrno>
#include <cstring>

namespace finetune {

bool is_step_log(const std::filesystem::path& path) {
  constexpr std::string_view start = R"({"step": 1,)";
  std::string found(start.size(), ' ');
  return std::filesystem::is_regular_file(path) &&
         std::ifstream(path).read(found.data(), std::ssize(found)) && found == start;
}

StepLog::StepLog(std::filesystem::path path, std::span<const StepRecord> history,
                 std::function<void(std::string_view)> warn)
    : path_(std::move(path)), file_(path_), warn_(std::move(warn)) {
  if (!file_) fail(ErrorCode::io, "cannot write {}: {}", path_.string(), std::strerror(errno));
  for (const StepRecord& record : history) append(record);
}

void StepLog::append(const StepRecord& record) {
  if (!file_.is_open()) return;
  const std::string line = fmt::format(R"({{"step": {}, "loss": {}, "lr": {}, "ms": {:.3f}}})"
                                       "\n",
                                       ++steps_, record.loss, record.learning_rate, record.milliseconds);
  if (file_ << line << std::flush) {
    whole_lines_bytes_ += line.size();
    return;
  }
  warn_(fmt::format("cannot write {}: {}; training goes on without the log", path_.string(),
                    std::strerror(errno)));
  file_.close();
  std::error_code not_a_regular_file;
  std::filesystem::resize_file(path_, whole_lines_bytes_, not_a_regular_file);
}

}  // namespace finetune
