#include "train/step_log.hpp"

#include <cerrno>
#include <cstring>

namespace gpt2 {

StepLog::StepLog(std::filesystem::path path, std::span<const StepRecord> history)
    : path_(std::move(path)), file_(path_) {
  flush();
  for (const StepRecord& record : history) append(record);
}

void StepLog::append(const StepRecord& record) {
  file_ << fmt::format(R"({{"step": {}, "loss": {}, "lr": {}, "ms": {:.3f}}})", ++steps_, record.loss,
                       record.learning_rate, record.milliseconds)
        << '\n';
  flush();
}

void StepLog::flush() {
  if (!file_.flush()) fail(ErrorCode::io, "cannot write {}: {}", path_.string(), std::strerror(errno));
}

}  // namespace gpt2
