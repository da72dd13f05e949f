// Replaces several files of a folder at one instant, so that a kill or a full disk leaves all the old ones or
// all the new. The folder itself stays, since it may be a mount point or hold others' files.
//
// Each name first becomes a link to its old file, by way of one more link, `current`. A single rename turns
// that to the new files, which then take the links' places.
#pragma once

#include <filesystem>
#include <set>

namespace finetune {

// A link that leads nowhere counts.
inline bool is_present(const std::filesystem::path& path) {
  return std::filesystem::exists(std::filesystem::symlink_status(path));
}

// One at a time in a folder.
class FileSwap {
 public:
  explicit FileSwap(std::filesystem::path folder);
  FileSwap(const FileSwap&) = delete;
  ~FileSwap();

  // Returns where the new file is to be written.
  std::filesystem::path replace(const std::filesystem::path& name);

  // Unless it is replaced.
  void remove(const std::filesystem::path& name);

  void commit();

  // Makes plain files of the links that a killed swap left, with no change to what they read as.
  static void settle(const std::filesystem::path& folder);

 private:
  bool link_old_files() const;
  void move_without_links() const;

  std::filesystem::path folder_;
  std::filesystem::path work_;
  std::set<std::filesystem::path> names_;
};

}  // namespace finetune
