#include "src/io/complaints.hpp"

#include <algorithm>
#include <utility>

#include "support/fail.hpp"

namespace xdna_gemm::io {
namespace {

constexpr std::size_t telling_bytes = 32;

}  // namespace

void fail_wrong_kind(const InputFile& file, std::string_view expected) {
  fail_wrong_kind(file.path(), file.read(0, std::min<std::uint64_t>(file.size_bytes(), telling_bytes)),
                  expected);
}

void fail_wrong_kind(const std::filesystem::path& file, std::string_view contents,
                     std::string_view expected) {
  static constexpr std::pair<std::string_view, std::string_view> mistakes[] = {
      {"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
      {"PK\x03\x04",
       "a zip archive, such as an .npz or a PyTorch pickle; load it in Python and save it again"},
      {"\x80", "a Python pickle; load it in Python and save it again"},
      {"\x93NUMPY", "a NumPy array"},
      {"\177ELF",
       "an ELF file, such as aiecc's --get-elf or --get-full-elf writes; ask it for --get-xclbin and "
       "--get-npu-insts"},
      {"xclbin2", "an xclbin"},
      {"GGUF", "a GGUF model"},
      {"<", "a web page; download the raw file instead"},
  };
  const std::string path = file.string();
  const std::string_view start = contents.substr(0, telling_bytes);
  if (start.empty()) fail(ErrorCode::bad_file, "{} is not {}: it is empty", path, expected);
  for (const auto& [signature, kind] : mistakes) {
    if (!start.starts_with(signature)) continue;
    fail(ErrorCode::bad_file, "{} is not {}: it looks like {}", path, expected, kind);
  }
  fail(ErrorCode::bad_file, "{} is not {}: it starts with {}", path, expected, excerpt(start));
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t max_bytes = 120;
  return fmt::format("{:?}{}", text.substr(0, max_bytes), text.size() > max_bytes ? "..." : "");
}

}  // namespace xdna_gemm::io
