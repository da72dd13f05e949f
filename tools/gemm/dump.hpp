// A C that came off a device: an .npy file, or the raw bytes of its buffer.
#pragma once

#include <filesystem>
#include <optional>

#include "xdna_gemm/golden.hpp"
#include "xdna_gemm/npy.hpp"

namespace xdna_gemm::cli {

struct Dump {
  Matrix<float> c;                           // without padding
  std::optional<ElementType> raw_type = {};  // none for an .npy file
};

// Raw bytes are of `type`, or else of whichever type their number fits. Nothing is read of another number.
Dump read_dump(const std::filesystem::path& path, DeviceBuffers buffers, std::optional<ElementType> type,
               NpyIntegers integers);

}  // namespace xdna_gemm::cli
