// Words for what is wrong with a binary file.
#pragma once

#include <string>
#include <string_view>

#include "xdna_gemm/file.hpp"

namespace xdna_gemm::io {

// Throws, saying that the file is not `expected` and, if it is a common mistake, what it is instead.
[[noreturn]] void fail_wrong_kind(const InputFile& file, std::string_view expected);

// Text from a file, made short and printable for a message.
std::string excerpt(std::string_view text);

}  // namespace xdna_gemm::io
