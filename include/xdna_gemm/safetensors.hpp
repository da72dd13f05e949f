// Checkpoints in Hugging Face's safetensors format, one tensor at a time, so that none is in memory twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "xdna_gemm/bf16.hpp"
#include "xdna_gemm/export.h"
#include "xdna_gemm/file.hpp"
#include "xdna_gemm/shape.hpp"

namespace xdna_gemm {

// Room for about 100,000 tensors; GPT-2's header takes 14 KiB.
inline constexpr std::uint64_t max_safetensors_header_bytes = std::uint64_t{16} << 20;

struct XDNA_GEMM_API TensorInfo {
  std::string name;
  std::vector<Index> shape;   // row-major; empty for a scalar
  std::string dtype = "F32";  // as the format spells it: F32, F16, BF16, BOOL, I64...

  // Throws if a size is negative or the count is past max_matrix_elements.
  Index element_count() const;
};

using TensorMetadata = std::map<std::string, std::string>;

// Checks the whole header when it opens the file. Any number of threads may then read at once.
class XDNA_GEMM_API SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return file_.path(); }
  const std::vector<TensorInfo>& tensors() const { return tensors_; }  // sorted by name
  const TensorMetadata& metadata() const { return metadata_; }
  const TensorInfo* find(std::string_view name) const;  // null if there is none

  // Reads an F32, F16 or BF16 tensor exactly. `values` must have its element count.
  void read(std::string_view name, std::span<float> values) const;

  // The same, for a BF16 tensor as it is.
  void read_bf16(std::string_view name, std::span<Bf16> values) const;

  // For a caller that maps the file. `tensor` is one of tensors().
  const InputFile& file() const { return file_; }
  std::uint64_t offset_bytes(const TensorInfo& tensor) const {
    return offsets_bytes_.at(&tensor - tensors_.data());
  }

 private:
  InputFile file_;
  std::vector<TensorInfo> tensors_;
  std::vector<std::uint64_t> offsets_bytes_;  // of each tensor, from the start of the file
  TensorMetadata metadata_;
};

// Declare every F32 or BF16 tensor, write each in that order, then commit. Until then the old file stays
// whole.
class XDNA_GEMM_API SafetensorsWriter {
 public:
  // Transformers expects {"format", "pt"} among the metadata.
  SafetensorsWriter(const std::filesystem::path& path, std::vector<TensorInfo> tensors,
                    const TensorMetadata& metadata = {});

  void write(std::string_view name, std::span<const float> values);
  void write_bf16(std::string_view name, std::span<const Bf16> values);
  void commit();

 private:
  void write_next(std::string_view name, std::string_view dtype, std::size_t count,
                  std::span<const std::byte> bytes);

  AtomicWriter file_;
  std::vector<TensorInfo> tensors_;
  std::size_t written_ = 0;
};

}  // namespace xdna_gemm
