// llm.c's token file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "common.hpp"
#include "xdna_gemm/file.hpp"

namespace finetune {

// For training data of any kind. Every token is kept in memory, and text has at most one a byte.
inline constexpr std::uint64_t max_data_file_bytes = std::uint64_t{1} << 30;

// `progress` is told how many bytes have been read.
std::vector<Token> read_token_file(const xdna_gemm::InputFile& file, Index vocabulary_size,
                                   const std::function<void(std::uint64_t)>& progress);

// Atomically.
void write_token_file(const std::filesystem::path& file, std::span<const Token> tokens);

}  // namespace finetune
