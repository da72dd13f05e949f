// Training data with one JSON object a line.
#pragma once

#include <filesystem>
#include <string>

#include "text/text_file.hpp"

namespace gpt2 {

// The string that one line has under `name`. Its other fields are never held.
std::string text_field(const std::filesystem::path& file, const TextPiece& line, const std::string& name);

}  // namespace gpt2
