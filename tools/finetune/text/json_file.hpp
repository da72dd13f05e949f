// The JSON files in a model's folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace gpt2 {

[[noreturn]] void fail_damaged(const std::filesystem::path& file, std::string_view cause);

nlohmann::json read_json_object(const std::filesystem::path& file, std::uint64_t max_bytes);

}  // namespace gpt2
