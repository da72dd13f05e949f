// Words for what is wrong with a file.
#pragma once

#include <string>
#include <string_view>

#include "support/fail.hpp"
#include "xdna_gemm/file.hpp"

namespace xdna_gemm::io {

// Throws, saying that the file is not `expected` and, if it is a common mistake, what it is instead.
[[noreturn]] void fail_wrong_kind(const InputFile& file, std::string_view expected);
[[noreturn]] void fail_wrong_kind(const std::filesystem::path& file, std::string_view contents,
                                  std::string_view expected);

// Text from a file, made short and printable for a message.
std::string excerpt(std::string_view text);

// Runs a reader of a file's contents, and lays its errors at that file's door.
template <class Read>
auto blame_file(const std::filesystem::path& path, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    const ErrorCode code = error.code() == ErrorCode::unsupported ? error.code() : ErrorCode::bad_file;
    fail(code, "{}: {:.500}", path.string(), error.what());
  }
}

}  // namespace xdna_gemm::io
