// Which layers an adapter's config chooses, by PEFT's rules.
#pragma once

#include <string>

#include "support/config_file.hpp"

namespace finetune {

// The field by which PEFT would leave `layer` unadapted, or null.
const char* field_that_omits(const xdna_gemm::ConfigFile& file, const std::string& layer);

}  // namespace finetune
