// Parameters in safetensors files, with Hugging Face's names and orientation.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/parameters.hpp"
#include "support/stored_tensors.hpp"

namespace finetune {

using xdna_gemm::StoredTensors;

// Throws unless the unread tensors are just those of `parameters`, which `config_file` describes.
void read_all(StoredTensors& stored, Parameters& parameters, const std::filesystem::path& config_file);

// Throws if a tensor has not been taken.
void check_none_left(const StoredTensors& stored, const Config& config,
                     const std::filesystem::path& config_file);

// Throws unless a tied `head` that a file holds too is equal to the embedding, which is `held`.
void check_tied(const StoredTensors::Entry& head, const Weight& held, const Config& config);

// Throws unless the file has `name`, with the shape of `tensor`.
void read_tensor(const xdna_gemm::SafetensorsReader& file, const std::string& name,
                 const NamedTensor& tensor);

// The same check. Whether a FrozenMatrix can take the file's bytes as they are.
bool is_stored_as_packed(const StoredTensors::Entry& stored, const NamedTensor& tensor);

// `tensor` gives only the shape, which has been checked, and the strides.
void read_rounded(const StoredTensors::Entry& stored, const NamedTensor& tensor, Bf16* rounded,
                  xdna_gemm::Buffer& scratch);

// `type` is that of the file.
void declare_tensors(const Parameters& parameters, const std::string& prefix,
                     std::vector<xdna_gemm::TensorInfo>& declared,
                     xdna_gemm::ElementType type = xdna_gemm::ElementType::f32);
void write_tensors(const Parameters& parameters, const std::string& prefix,
                   xdna_gemm::SafetensorsWriter& file,
                   xdna_gemm::ElementType type = xdna_gemm::ElementType::f32);

}  // namespace finetune
