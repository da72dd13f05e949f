#include "train/file_swap.hpp"

#include <vector>

namespace finetune {
namespace {

namespace fs = std::filesystem;

constexpr const char* work_name = ".xdna-finetune-saving";  // holds old/, new/ and current

fs::path through_current(const fs::path& name) { return fs::path(work_name) / "current" / name; }

}  // namespace

FileSwap::FileSwap(fs::path folder) : folder_(std::move(folder)), work_(folder_ / work_name) {
  settle(folder_);
  for (const char* side : {"old", "new"}) fs::create_directories(work_ / side);
}

FileSwap::~FileSwap() {
  try {
    settle(folder_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the links read as a whole result
  }
}

fs::path FileSwap::replace(const fs::path& name) { return work_ / "new" / *names_.insert(name).first; }

void FileSwap::remove(const fs::path& name) {
  if (is_present(folder_ / name)) names_.insert(name);
}

void FileSwap::commit() {
  for (const fs::path& name : names_) {
    const fs::file_status old = fs::symlink_status(folder_ / name);
    std::error_code removed;
    if (fs::is_regular_file(old)) fs::permissions(work_ / "new" / name, old.permissions(), removed);
  }
  if (!link_old_files()) return move_without_links();
  const auto point = [&](const fs::path& link, const fs::path& target) {
    fs::create_symlink(target, work_ / "link");
    fs::rename(work_ / "link", link);
  };
  for (const fs::path& name : names_) point(folder_ / name, through_current(name));
  point(work_ / "current", "new");
}

// Returns false on a file system without links, such as exFAT.
bool FileSwap::link_old_files() const try {
  for (const fs::path& name : names_) {
    const fs::path file = folder_ / name;
    if (fs::is_symlink(file)) {
      fs::create_symlink(fs::absolute(folder_) / fs::read_symlink(file), work_ / "old" / name);
    } else if (fs::exists(file)) {
      fs::create_hard_link(file, work_ / "old" / name);
    }
  }
  fs::create_symlink("old", work_ / "current");
  return true;
} catch (const fs::filesystem_error& error) {
  if (error.code() == std::errc::operation_not_permitted ||
      error.code() == std::errc::operation_not_supported || error.code() == std::errc::function_not_supported)
    return false;
  throw;
}

// The old files go first, so that a kill may leave a part of one result, but never a mixture of the two.
void FileSwap::move_without_links() const {
  for (const fs::path& name : names_) fs::remove(folder_ / name);
  for (const fs::path& name : names_) {
    if (is_present(work_ / "new" / name)) fs::rename(work_ / "new" / name, folder_ / name);
  }
}

void FileSwap::settle(const fs::path& folder) {
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder), {})) {
    if (!fs::is_symlink(file) || fs::read_symlink(file) != through_current(file.filename())) continue;
    if (const fs::path target = folder / through_current(file.filename()); is_present(target)) {
      fs::rename(target, file);
    } else {
      fs::remove(file);
    }
  }
  fs::remove_all(folder / work_name);
}

}  // namespace finetune
