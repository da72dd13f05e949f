// Parameters in safetensors files, with Hugging Face's names and orientation.
#pragma once

#include <string>
#include <vector>

#include "model/parameters.hpp"
#include "xdna_gemm/safetensors.hpp"

namespace gpt2 {

// Throws unless the file has `name`, with the shape of `tensor`.
void read_tensor(const xdna_gemm::SafetensorsReader& file, const std::string& name,
                 const NamedTensor& tensor);

void declare_tensors(const Parameters& parameters, const std::string& prefix,
                     std::vector<xdna_gemm::TensorInfo>& declared);
void write_tensors(const Parameters& parameters, const std::string& prefix,
                   xdna_gemm::SafetensorsWriter& file);

}  // namespace gpt2
