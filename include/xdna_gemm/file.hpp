// Files that fail safely: reading never hangs or raises a signal, and writing never leaves half a file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "xdna_gemm/export.h"

namespace xdna_gemm {

// A regular file, open for reading by any number of threads. It is not mapped, so a checkpoint does not count
// twice in resident memory, and a file that shrinks gives an Error instead of SIGBUS.
class XDNA_GEMM_API InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  // Also takes a pipe, such as /dev/stdin or a shell's <(...), which it reads to its end into memory. Either
  // is refused past `max_bytes`, and so is a named pipe that gets no writer in five seconds.
  static InputFile file_or_pipe(const std::filesystem::path& path, std::uint64_t max_bytes);

  InputFile(InputFile&& other) noexcept;
  InputFile& operator=(InputFile&& other) noexcept;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size_bytes() const { return size_bytes_; }  // when it was opened
  int descriptor() const { return descriptor_; }            // it stays this object's
  void check_size(std::uint64_t max_bytes) const;           // throws if it is larger

  // Both throw if the file ends before the last byte asked for.
  void read(std::uint64_t offset_bytes, std::span<std::byte> into) const;
  std::string read(std::uint64_t offset_bytes, std::uint64_t count_bytes) const;

 private:
  InputFile(std::filesystem::path path, int descriptor);
  void check_range(std::uint64_t offset_bytes, std::uint64_t count_bytes) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::uint64_t size_bytes_ = 0;
};

// A whole file, byte for byte. A larger one than `max_bytes` is refused before anything is allocated.
XDNA_GEMM_API std::string read_file(const std::filesystem::path& path, std::uint64_t max_bytes);

// Writes a temporary file beside the target, which takes the target's place on commit(). Until then the old
// file stays whole, and an error or the destructor removes the temporary. The target keeps its permissions,
// and a symbolic link to it stays a link. Writes are not buffered.
class XDNA_GEMM_API AtomicWriter {
 public:
  explicit AtomicWriter(const std::filesystem::path& path);
  AtomicWriter(const AtomicWriter&) = delete;
  AtomicWriter& operator=(const AtomicWriter&) = delete;
  ~AtomicWriter();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  // Flushes the new file to the disk, then renames it.
  void commit();

 private:
  void check_open() const;
  void discard() noexcept;
  [[noreturn]] void abandon();

  std::filesystem::path target_;
  std::filesystem::path temporary_;  // empty while the file has no name
  int descriptor_ = -1;
};

// Removes what killed writers left in a folder. No writer may be at work there.
XDNA_GEMM_API void remove_abandoned_temporaries(const std::filesystem::path& folder);

// Creates or replaces a file, atomically.
XDNA_GEMM_API void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace xdna_gemm
