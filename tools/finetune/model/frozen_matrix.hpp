// A bf16 matrix that is never trained. What a file holds as the matrix does is mapped, and so takes only
// memory that the kernel can have back: once an NPU has its copies, nothing else need stay.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <memory>
#include <span>

#include "common.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {

class FrozenMatrix {
 public:
  // Some of its bytes, and where a file has them.
  struct Source {
    Stretch bytes;
    const xdna_gemm::InputFile* file;
    Index offset_bytes;
  };

  // Zeros, but for `sources`.
  FrozenMatrix(Index rows, Index cols, std::span<const Source> sources = {});

  // How much of them a matrix maps. It reads the rest.
  static Index mapped_bytes(std::span<const Source> sources);

  // Only what has no source may be written.
  MatrixView<Bf16> view() { return view_; }
  MatrixView<const Bf16> view() const { return view_; }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* pages) const;
  };

  std::unique_ptr<void, Unmap> pages_;
  MatrixView<Bf16> view_;
};

// A mapping outlives its file's removal or replacement, but shows what is written into that file.
class WatchedFile {
 public:
  explicit WatchedFile(const xdna_gemm::InputFile& file);
  ~WatchedFile();
  WatchedFile(const WatchedFile&) = delete;
  WatchedFile& operator=(const WatchedFile&) = delete;

  // Throws if a write has begun, so call it after reading and before using the result.
  void check_unchanged() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
  struct stat first_{};
};

}  // namespace finetune
