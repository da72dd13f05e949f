// From a fuzzer's bytes to the files that parsers read. Random edits seldom keep lengths right, so these mend
// them, to reach the code behind the checks.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/scratch_folder.hpp"

namespace xdna_gemm::fuzz {

// One folder for the whole process.
const test::ScratchFolder& scratch();

std::string contents_of(const std::filesystem::path& file);

// Several files in one input.
std::string join_parts(std::initializer_list<std::string> parts);
std::vector<std::string_view> split_parts(std::string_view input, std::size_t count);

// An empty part means that there is no such file.
void write_or_remove(std::string_view name, std::string_view part);

// Stores a little-endian figure, if the bytes reach that far.
void put_figure(std::string& bytes, std::size_t offset, std::size_t width, std::uint64_t figure);

// Writes the bytes as `name`. If `open` then asks for another size, which follows `label` in its refusal and
// counts from `start`, the file is given that size. Returns whether `open` accepts it in the end.
bool write_with_wanted_size(std::string_view name, std::string bytes, std::string_view label,
                            std::size_t start, const std::function<void()>& open);

// The same for a JSON header, which may be followed by a zero byte and the start of the tensors.
bool write_safetensors(std::string_view name, std::string_view input);

// The input from which write_safetensors makes this file's header, and the first bytes of its tensors.
std::string safetensors_input(const std::filesystem::path& file);

}  // namespace xdna_gemm::fuzz
