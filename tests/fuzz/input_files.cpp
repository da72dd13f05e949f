#include "tests/fuzz/input_files.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "tests/fuzz/properties.hpp"
#include "xdna_gemm/safetensors.hpp"

namespace xdna_gemm::fuzz {
namespace {

constexpr std::string_view part_separator = "\x1e";
constexpr std::size_t safetensors_length_bytes = 8;
constexpr std::uint64_t max_grown_bytes = 1 << 18;  // more than one of any reader's blocks

}  // namespace

const test::ScratchFolder& scratch() {
  static const test::ScratchFolder folder;
  return folder;
}

std::string contents_of(const std::filesystem::path& file) { return read_file(file, 1 << 24); }

std::string join_parts(std::initializer_list<std::string> parts) {
  return fmt::to_string(fmt::join(parts.begin(), parts.end(), part_separator));
}

std::vector<std::string_view> split_parts(std::string_view input, std::size_t count) {
  std::vector<std::string_view> parts;
  while (parts.size() + 1 < count) {
    parts.push_back(input.substr(0, input.find(part_separator)));
    input.remove_prefix(std::min(parts.back().size() + 1, input.size()));
  }
  parts.push_back(input);
  return parts;
}

void write_or_remove(std::string_view name, std::string_view part) {
  std::filesystem::remove(scratch() / name);
  if (!part.empty()) scratch().file(name, part);
}

void put_figure(std::string& bytes, std::size_t offset, std::size_t width, std::uint64_t figure) {
  if (offset + width <= bytes.size()) std::memcpy(&bytes[offset], &figure, width);
}

bool write_with_wanted_size(std::string_view name, std::string bytes, std::string_view label,
                            std::size_t start, const std::function<void()>& open) {
  scratch().file(name, bytes);
  const auto message = refusal(open);
  const auto wanted_bytes = figure_after(message, label);
  if (!wanted_bytes || *wanted_bytes > max_grown_bytes) return !message;
  bytes.resize(start + *wanted_bytes);
  scratch().file(name, bytes);
  return !refusal(open);
}

bool write_safetensors(std::string_view name, std::string_view input) {
  const std::size_t header_bytes = std::min(input.find('\0'), input.size());
  std::string bytes = std::string(safetensors_length_bytes, '\0').append(input);
  bytes.erase(safetensors_length_bytes + header_bytes, 1);
  put_figure(bytes, 0, safetensors_length_bytes, header_bytes);
  return write_with_wanted_size(name, bytes, "its header describes ", 0,
                                [&] { const SafetensorsReader reader(scratch() / name); });
}

std::string safetensors_input(const std::filesystem::path& file) {
  const std::string bytes = contents_of(file);
  std::uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, bytes.data(), sizeof header_bytes);
  return bytes.substr(safetensors_length_bytes, header_bytes + 256).insert(header_bytes, 1, '\0');
}

}  // namespace xdna_gemm::fuzz
