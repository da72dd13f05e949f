#include "xdna_gemm/file.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/errors.hpp"
#include "tests/support/scratch_folder.hpp"

namespace xdna_gemm {
namespace {

namespace fs = std::filesystem;

// Makes writes past a size fail, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t max_bytes) : old_handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &old_limit_);
    const rlimit limit{max_bytes, old_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &old_limit_);
    std::signal(SIGXFSZ, old_handler_);
  }

 private:
  void (*old_handler_)(int);
  rlimit old_limit_{};
};

}  // namespace

TEST_CASE("a message is one short line of UTF-8 whatever it quotes") {
  const auto message = [](const std::string& text) { return std::string(Error(ErrorCode::io, text).what()); };
  CHECK(message(R"(é "a\b")") == R"(é "a\b")");
  CHECK(message(std::string("a\xff\x1b[2J\n") + '\0' + "z") == "a\ufffd\\x1b[2J\\x0a\\x00z");
  const std::string shortened = message("the file" + std::string(100'000, 'x') + "the fix");
  CHECK((shortened.starts_with("the file") && shortened.ends_with("the fix") && shortened.size() < 2100));
}

TEST_CASE("a file is read in part or whole and never past its end or a limit") {
  const test::ScratchFolder folder;
  const fs::path path = folder.file("digits", "0123456789");
  InputFile opened(path);
  const InputFile file = std::move(opened);
  CHECK(file.read(3, 4) == "3456");
  CHECK(file.read(10, 0).empty());
  CHECK_ERROR(file.read(8, 3), "truncated");
  CHECK_ERROR(file.read(2, UINT64_MAX), "truncated");
  CHECK(read_file(path, 10) == "0123456789");
  CHECK_ERROR(read_file(path, 9), "too large");
  fs::resize_file(path, 5);
  CHECK_ERROR(file.read(0, 10), "shrank");
}

TEST_CASE("only regular files are read or replaced") {
  const test::ScratchFolder folder;
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK_ERROR(InputFile{folder / "pipe"}, "a pipe");
  CHECK_ERROR(InputFile{folder.path()}, "a folder");
  CHECK_ERROR(InputFile{folder / "absent"}, "No such file");
  CHECK_ERROR(write_file(folder / "pipe", "x"), "a pipe");
  CHECK_ERROR(write_file(folder.path(), "x"), "a folder");
  CHECK_ERROR(write_file(folder / "absent/file", "x"), "No such file");
  CHECK_ERROR(write_file("", "x"), "give a file name");
  CHECK(folder.entry_count() == 1);
}

TEST_CASE("the old file stays whole until the commit") {
  const test::ScratchFolder folder;
  const fs::path path = folder.file("file", "old");
  AtomicWriter(path).write("dropped");
  CHECK(folder.entry_count() == 1);

  AtomicWriter writer(path);
  writer.write("ne");
  writer.write("w");
  CHECK(read_file(path, 10) == "old");
  writer.commit();
  CHECK(read_file(path, 10) == "new");
  CHECK(folder.entry_count() == 1);
}

TEST_CASE("a writer that is killed leaves nothing") {
  const test::ScratchFolder folder;
  const pid_t child = fork();
  if (child == 0) {
    AtomicWriter writer(folder / "file");
    writer.write("half");
    raise(SIGKILL);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WIFSIGNALED(status));
  CHECK(folder.entry_count() == 0);
}

TEST_CASE("a full disk leaves the old file and nothing else") {
  const test::ScratchFolder folder;
  const fs::path path = folder.file("file", "old");
  AtomicWriter writer(path);
  {
    const FileSizeLimit limit(1 << 20);
    CHECK_ERROR(writer.write(std::string(2 << 20, 'x')), "cannot write");
  }
  CHECK_ERROR(writer.commit(), "failed");
  CHECK(read_file(path, 10) == "old");
  CHECK(folder.entry_count() == 1);
}

TEST_CASE("a replaced file keeps its permissions and its symbolic links") {
  const test::ScratchFolder folder;
  const fs::path path = folder.file("file", "old");
  const fs::perms private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, private_file);
  fs::create_symlink("file", folder / "link");
  write_file(folder / "link", "new");
  CHECK(read_file(path, 10) == "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::status(path).permissions() == private_file);
}

}  // namespace xdna_gemm
