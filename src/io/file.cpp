#include "xdna_gemm/file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include "support/fail.hpp"

namespace xdna_gemm {
namespace {

constexpr std::string_view temporary_prefix = ".xdna-gemm-";
constexpr std::string_view temporary_suffix = ".tmp";
constexpr const char* open_files = "/proc/thread-self/fd";

[[noreturn]] void fail_system(std::string_view verb, const std::filesystem::path& path, int error) {
  fail(ErrorCode::io, "cannot {} {}: {}", verb, path.string(), std::generic_category().message(error));
}

// Looks without opening: opening a FIFO waits for its other end, and a device must never be renamed over.
void refuse_special_file(std::string_view verb, const std::filesystem::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode)) return;
  fail(ErrorCode::io, "cannot {} {}: it is {}; give the path of a regular file", verb, path.string(),
       S_ISDIR(status.st_mode) ? "a folder" : "a pipe, socket or device");
}

// Tries `create`, a system call, on names beside `target` until one is free. Returns none if it fails.
template <class Create>
std::filesystem::path make_temporary(const std::filesystem::path& target, const Create& create) {
  static std::atomic<unsigned> serial = 0;
  for (;;) {
    std::filesystem::path name = target.parent_path() / fmt::format("{}{}-{}{}", temporary_prefix, ::getpid(),
                                                                    serial++, temporary_suffix);
    if (create(name.c_str()) >= 0) return name;
    if (errno != EEXIST) return {};
  }
}

// Makes a rename survive a power cut. Some file systems cannot, and either version of the file is whole.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  refuse_special_file("read", path_);
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail_system("read", path_, errno);
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) {
    const int error = errno;
    ::close(descriptor_);
    fail_system("read", path_, error);
  }
  size_bytes_ = static_cast<std::uint64_t>(status.st_size);
}

InputFile::InputFile(std::filesystem::path path, int descriptor)
    : path_(std::move(path)), descriptor_(descriptor) {
  if (descriptor_ < 0) fail_system("read", path_, errno);
}

InputFile InputFile::file_or_pipe(const std::filesystem::path& path, std::uint64_t max_bytes) {
  if (std::error_code ignored; !std::filesystem::is_fifo(path, ignored)) {
    InputFile file(path);
    file.check_size(max_bytes);
    return file;
  }
  // Opened without waiting, a pipe with no writer reads as empty, and does not hang.
  const InputFile pipe(path, ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  constexpr int writer_wait_ms = 5000;
  pollfd readable{pipe.descriptor_, POLLIN};
  ::poll(&readable, 1, writer_wait_ms);
  ::fcntl(pipe.descriptor_, F_SETFL, 0);

  InputFile copy(path, ::memfd_create("xdna-gemm", MFD_CLOEXEC));
  std::vector<char> block(1 << 16);
  for (ssize_t count = 0; (count = ::read(pipe.descriptor_, block.data(), block.size())) != 0;) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0 || ::write(copy.descriptor_, block.data(), count) != count)
      fail_system("read", path, errno);
    copy.size_bytes_ += count;
    copy.check_size(max_bytes);
  }
  if (copy.size_bytes_ == 0)
    fail(ErrorCode::io, "nothing came through the pipe {}: check the command that writes to it",
         path.string());
  return copy;
}

InputFile::InputFile(InputFile&& other) noexcept { *this = std::move(other); }

InputFile& InputFile::operator=(InputFile&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(size_bytes_, other.size_bytes_);
  return *this;
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void InputFile::check_size(std::uint64_t max_bytes) const {
  if (size_bytes_ <= max_bytes) return;
  fail(ErrorCode::bad_file,
       "{} is too large: it has {} bytes, and the limit for this kind of file is {}; check that it is the "
       "right file",
       path_.string(), size_bytes_, max_bytes);
}

void InputFile::check_range(std::uint64_t offset_bytes, std::uint64_t count_bytes) const {
  if (offset_bytes <= size_bytes_ && count_bytes <= size_bytes_ - offset_bytes) return;
  fail(ErrorCode::bad_file, "{} is truncated: it has {} bytes, but {} are expected from byte {} on",
       path_.string(), size_bytes_, count_bytes, offset_bytes);
}

void InputFile::read(std::uint64_t offset_bytes, std::span<std::byte> into) const {
  check_range(offset_bytes, into.size());
  while (!into.empty()) {
    const ssize_t count = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset_bytes));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_system("read", path_, errno);
    if (count == 0) fail(ErrorCode::io, "{} shrank while it was being read", path_.string());
    into = into.subspan(count);
    offset_bytes += count;
  }
}

std::string InputFile::read(std::uint64_t offset_bytes, std::uint64_t count_bytes) const {
  check_range(offset_bytes, count_bytes);
  std::string bytes(count_bytes, '\0');
  read(offset_bytes, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string read_file(const std::filesystem::path& path, std::uint64_t max_bytes) {
  const InputFile file(path);
  file.check_size(max_bytes);
  return file.read(0, file.size_bytes());
}

AtomicWriter::AtomicWriter(const std::filesystem::path& path) : target_(path) {
  refuse_special_file("write", path);
  if (!path.has_filename()) fail(ErrorCode::io, "cannot write '{}': give a file name", path.string());
  struct stat old{};
  const bool replacing = ::stat(path.c_str(), &old) == 0;
  if (replacing) {
    std::error_code error;
    target_ = std::filesystem::canonical(path, error);
    if (error) fail_system("write", path, error.value());
    // A rename would ignore that the file is read-only.
    if (::access(path.c_str(), W_OK) != 0) fail_system("write", path, errno);
  }

  // A file without a name vanishes with a killed process. NFS and FAT have no such files.
  if (::access(open_files, X_OK) == 0)
    descriptor_ = ::open((target_.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    temporary_ = make_temporary(target_, [&](const char* name) {
      return descriptor_ = ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    });
  }
  if (descriptor_ < 0) fail_system("write", path, errno);
  if (replacing) ::fchmod(descriptor_, old.st_mode & 0777);
}

AtomicWriter::~AtomicWriter() { discard(); }

void AtomicWriter::write(std::span<const std::byte> bytes) {
  check_open();
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) abandon();
    bytes = bytes.subspan(count);
  }
}

void AtomicWriter::commit() {
  check_open();
  if (::fsync(descriptor_) != 0) abandon();
  if (temporary_.empty()) {
    const std::string nameless = fmt::format("{}/{}", open_files, descriptor_);
    temporary_ = make_temporary(target_, [&](const char* name) {
      return ::linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
    });
  }
  if (temporary_.empty() || ::rename(temporary_.c_str(), target_.c_str()) != 0) abandon();
  ::close(std::exchange(descriptor_, -1));
  sync_folder(target_.parent_path());
}

void AtomicWriter::check_open() const {
  if (descriptor_ >= 0) return;
  fail(ErrorCode::invalid_argument, "the writer of {} has already committed or failed: make a new one",
       target_.string());
}

void AtomicWriter::discard() noexcept {
  if (descriptor_ < 0) return;
  ::close(std::exchange(descriptor_, -1));
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicWriter::abandon() {
  const int error = errno;
  discard();
  fail_system("write", target_, error);
}

void remove_abandoned_temporaries(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(temporary_prefix) && name.ends_with(temporary_suffix))
      ::unlink(entry.path().c_str());
  }
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  AtomicWriter writer(path);
  writer.write(contents);
  writer.commit();
}

}  // namespace xdna_gemm
