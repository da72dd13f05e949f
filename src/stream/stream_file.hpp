// A stream's file once it is in memory, for a reader that hashes the bytes which it uses.
#pragma once

#include <string_view>

#include "xdna_gemm/stream.hpp"

namespace xdna_gemm {

inline constexpr std::size_t max_stream_file_bytes =
    max_stream_bytes / word_bytes * std::string_view("0x01234567\r\n").size();

// As read_stream_file. `path` is for messages.
std::vector<std::uint32_t> parse_stream_file(std::string_view contents, const std::filesystem::path& path);

}  // namespace xdna_gemm
