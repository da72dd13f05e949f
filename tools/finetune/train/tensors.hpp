// Parameters in safetensors files, with Hugging Face's names and orientation.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "model/parameters.hpp"
#include "xdna_gemm/safetensors.hpp"

namespace finetune {

// What some files hold, by name, without the parts that wrappers add to a name.
class StoredTensors {
 public:
  struct Entry {
    const xdna_gemm::SafetensorsReader* file;
    const xdna_gemm::TensorInfo* tensor;
  };

  explicit StoredTensors(const std::vector<std::filesystem::path>& paths);

  bool has(std::string_view name) const;

  // Throws if there is none, though `config_file` implies it.
  Entry take(const std::string& name, const std::filesystem::path& config_file);

  // Throws unless the unread tensors are just those of `parameters`, which `config_file` describes.
  void read_all(Parameters& parameters, const std::filesystem::path& config_file);

  std::map<std::string, Entry> unread;

 private:
  std::vector<xdna_gemm::SafetensorsReader> files_;
};

// Throws unless the file has `name`, with the shape of `tensor`.
void read_tensor(const xdna_gemm::SafetensorsReader& file, const std::string& name,
                 const NamedTensor& tensor);

// The same, rounded, into a dense [out, in] matrix. `tensor` gives only the shape and the orientation.
void read_rounded(const StoredTensors::Entry& stored, const NamedTensor& tensor, Bf16* rounded);

// `type` is that of the file.
void declare_tensors(const Parameters& parameters, const std::string& prefix,
                     std::vector<xdna_gemm::TensorInfo>& declared,
                     xdna_gemm::ElementType type = xdna_gemm::ElementType::f32);
void write_tensors(const Parameters& parameters, const std::string& prefix,
                   xdna_gemm::SafetensorsWriter& file,
                   xdna_gemm::ElementType type = xdna_gemm::ElementType::f32);

}  // namespace finetune
